"""Network namespaces for members, inside an outer one that has no route out, and the ways to cut their links."""

import contextlib
import ctypes
import itertools
import os
import socket
import socketserver
import subprocess
import threading

RECEIVER_ADDRESS = "10.77.0.1"

# With its own process ids, all that was started inside ends with it. With its own /run, so do the inner namespaces.
CONFINED = [
    *("unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-ec"),
    f'mount -t tmpfs none /run; ip link set lo up; ip address add {RECEIVER_ADDRESS} dev lo; "$@"; exit',
    "sh",
]

_libc = ctypes.CDLL(None, use_errno=True)


def _enter(namespace):
    if _libc.setns(namespace.fileno(), 0):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _run(command):
    subprocess.run(command.split(), check=True)


class Namespace:
    """A machine with one link, which leads only to the outer namespace."""

    def __init__(self, name, number):
        self.name = name
        _run(f"ip netns add {name}")
        _run(f"ip link add to-{name} up type veth peer name uplink netns {name}")
        _run(f"ip address add 10.77.{number}.1/24 dev to-{name}")
        _run(f"ip -n {name} address add 10.77.{number}.2/24 dev uplink")
        _run(f"ip -n {name} link set lo up")
        _run(f"ip -n {name} link set uplink up")
        _run(f"ip -n {name} route add {RECEIVER_ADDRESS} via 10.77.{number}.1")
        # A queue with no room drops every packet. A machine that has the receiver's address itself refuses it.
        self.cuts = {
            "replies dropped": f"tc qdisc {{}} dev to-{name} root pfifo limit 0",
            "requests dropped": f"tc -n {name} qdisc {{}} dev uplink root pfifo limit 0",
            "connections refused": f"ip -n {name} address {{}} {RECEIVER_ADDRESS}/32 dev lo",
        }
        self._cut = None

    def cut(self, how):
        self.mend()
        _run(self.cuts[how].format("add"))
        self._cut = how

    def mend(self):
        if self._cut:
            _run(self.cuts[self._cut].format("del"))
            self._cut = None

    @contextlib.contextmanager
    def entered(self):
        """The sockets and processes that this thread makes meanwhile belong to the namespace."""
        with open("/proc/thread-self/ns/net") as former, open(f"/run/netns/{self.name}") as namespace:
            _enter(namespace)
            try:
                yield
            finally:
                _enter(former)


class Balancer(socketserver.ThreadingTCPServer):
    """One address for several servers, which get its connections in turns."""

    daemon_threads = True

    def __init__(self, ports):
        super().__init__((RECEIVER_ADDRESS, 0), None)
        self._ports = itertools.cycle(ports)
        self.port = self.server_address[1]
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def finish_request(self, client, _):
        with contextlib.suppress(OSError), socket.create_connection((RECEIVER_ADDRESS, next(self._ports))) as server:
            (back := threading.Thread(target=_relay, args=(server, client), daemon=True)).start()
            _relay(client, server)
            back.join()


def _relay(source, target):
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            target.sendall(data)
    with contextlib.suppress(OSError):
        target.shutdown(socket.SHUT_WR)
