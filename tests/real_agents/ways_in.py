"""A real nginx and a real sshd in front of a board, set up from the blocks in docs/guides/away.md."""

import contextlib
import getpass
import os
import re
import shlex
import shutil
import socket
import subprocess
from pathlib import Path

from tests.support import eventually, free_port

PROXY_HOST = "board.localhost"
"""Chromium finds this name on loopback by itself. To the board it is a foreign name like any other."""

_GUIDE = (Path(__file__).parents[2] / "docs/guides/away.md").read_text()
# As root, both servers would use the system's own folders and accounts.
_AS_PLAIN_USER = ["unshare", "--map-user=nobody", "--map-group=65534"] if os.getuid() == 0 else []


def recipe(heading, replacements):
    block = re.search(r"```\w+\n(.*?)```", _GUIDE.partition(f"# {heading}\n")[2], re.DOTALL)[1]
    for example, value in replacements.items():
        assert example in block
        block = block.replace(example, str(value))
    return block


@contextlib.contextmanager
def tls_proxy(folder, port, board_port):
    certify = f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN={PROXY_HOST} -keyout key.pem -out cert.pem"
    subprocess.run(certify.split(), cwd=folder, check=True, capture_output=True)
    ours = {"26071": board_port, "listen 443": f"listen 127.0.0.1:{port}", "board.example.com": PROXY_HOST}
    server = recipe("A TLS proxy", ours | {"/etc/ssl/board": folder})
    scratch = "".join(f"{use}_temp_path {use};" for use in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (folder / "nginx.conf").write_text(
        f"daemon off; pid nginx.pid; events {{}} http {{ access_log off; {scratch} {server} }}"
    )
    with _listening([*_AS_PLAIN_USER, "nginx", "-e", "stderr", "-p", folder, "-c", "nginx.conf"], port):
        yield


@contextlib.contextmanager
def ssh_forward(folder, port, board_port):
    for name in ("host", "client"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name], check=True)
    sshd_port = free_port()
    (folder / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{sshd_port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/client.pub\n"
        "PidFile none\nStrictModes no\nAuthenticationMethods publickey\n"
    )
    (folder / "known_hosts").write_text(f"[127.0.0.1]:{sshd_port} {(folder / 'host.pub').read_text()}")
    (folder / "ssh_config").write_text(
        f"Host board-box\nHostName 127.0.0.1\nPort {sshd_port}\nBatchMode yes\n"
        f"User {'nobody' if _AS_PLAIN_USER else getpass.getuser()}\n"
        f"IdentityFile {folder}/client\nIdentitiesOnly yes\nUserKnownHostsFile {folder}/known_hosts\n"
    )
    ssh, *arguments = shlex.split(recipe("An SSH forward", {"8080:127.0.0.1:26071": f"{port}:127.0.0.1:{board_port}"}))
    with (
        _listening([*_AS_PLAIN_USER, shutil.which("sshd"), "-D", "-e", "-f", folder / "sshd_config"], sshd_port),
        _listening([ssh, "-F", folder / "ssh_config", *arguments], port),
    ):
        yield


@contextlib.contextmanager
def _listening(command, port):
    def is_listening():
        assert process.poll() is None, command
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(command, stdin=subprocess.DEVNULL) as process:
        try:
            eventually(is_listening)
            yield
        finally:
            process.terminate()
