"""The process that sends to one target. The daemon starts it for a batch of messages, and can always kill it.

It reads lines of JSON: the target's settings, then messages. It answers each with a line: null, or why that failed.
An address is a secret, and libraries quote it in their errors and logs, so every reason is worded here.
"""

import contextlib
import html
import json
import logging
import os
import queue
import re
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any

_APP_NAME = "Agent board"
_APPLESCRIPT = ("on run argv", "display notification (item 2 of argv) with title (item 1 of argv)", "end run")
_DBUS_NAME = "org.freedesktop.Notifications"

Send = Callable[[dict[str, Any]], None]


class Failure(Exception):
    """Why a message was not sent, in words that hold no secret."""


def _webhook(address: str, secret: str | None) -> Send:
    import requests
    from standardwebhooks import Webhook

    def send(message: dict[str, Any]) -> None:
        body, message_id, now = json.dumps(message["payload"]), message["payload"]["id"], datetime.now(UTC)
        headers = {"content-type": "application/json", "webhook-id": message_id}
        headers["webhook-timestamp"] = str(int(now.timestamp()))
        if secret:
            headers["webhook-signature"] = Webhook(secret).sign(message_id, now, body)
        try:
            reply = requests.post(address, body, headers=headers, allow_redirects=False, stream=True)
        except requests.exceptions.SSLError:
            raise Failure("its TLS certificate is not trusted, or it does not speak TLS") from None
        except requests.ConnectionError:
            raise Failure("it cannot be reached") from None
        reply.close()
        if not 200 <= reply.status_code < 300:
            raise _refusal(reply.status_code)

    return send


def _apprise(url: str) -> Send:
    import apprise

    # Without the blank image addresses, the owner's phone would fetch Apprise's logo from GitHub.
    asset = apprise.AppriseAsset(app_id=_APP_NAME, http_redirects=False, image_url_mask="", image_url_logo="")
    service: Any = apprise.Apprise.instantiate(url, asset=asset)
    if service is None:
        raise Failure("Apprise does not take this URL: its scheme is unknown, or a part is missing or malformed")
    if not service.enabled:
        raise Failure("Apprise needs another package for this service")
    if service.overflow_mode == apprise.OverflowMode.UPSTREAM:
        service.overflow_mode = apprise.OverflowMode.TRUNCATE  # a service would refuse a long message at every retry
    opens_link = getattr(service, "click", "") is None  # ntfy opens this address at a tap
    services = apprise.Apprise(service, asset=asset)
    kinds = {"done": "success", "failed": "failure", "died": "failure", "test": "info"}

    def send(message: dict[str, Any]) -> None:
        link, kind = message["payload"]["link"], kinds.get(message["payload"]["type"], "warning")
        if opens_link:
            service.click = link
        body = f"{message['body']}\n{link}"
        result = services.notify(body, message["heading"], kind, body_format="text", log_level=logging.WARNING)
        if not result:
            said = " ".join(entry.message for entry in result.logs())
            if status := re.search(r"error=([345]\d\d)", said):
                raise _refusal(int(status[1]))
            raise Failure("it cannot be reached" if "connection" in said.lower() else "it did not take the message")

    return send


def _refusal(status: int) -> Failure:
    return Failure(f"it answered {status}" + (", and redirects are not followed" if 300 <= status < 400 else ""))


def _command(words: Sequence[str]) -> Send:
    program = shutil.which(os.path.expanduser(words[0]))
    if program is None:
        raise Failure("its program is not found, or is not executable")
    return lambda message: _run("it", [program, *words[1:]], json.dumps(message["payload"]) + "\n")


def _desktop() -> Send:
    programs = ["osascript"] if sys.platform == "darwin" else ["notify-send", "gdbus"]
    program = next(filter(shutil.which, programs), None)
    if program is None:
        raise Failure(f"{programs[0]} is not installed")

    def send(message: dict[str, Any]) -> None:
        body = f"{message['body']}\n{message['payload']['link']}"
        try:
            _run(program, desktop_command(program, message["heading"], body))
        except Failure as failure:
            raise Failure(f"{failure}, as it does outside a desktop session") from None

    return send


def desktop_command(program: str, heading: str, body: str) -> list[str]:
    """The text is always a whole argument after `--`, so it is never an option or a part of a script."""
    if program == "osascript":
        return [program, *(word for line in _APPLESCRIPT for word in ("-e", line)), "--", heading, body]
    body = html.escape(body, quote=False)  # a notification server reads a few HTML tags
    if program == "notify-send":
        # notify-send decodes backslash escapes, with which a tag could be spelled.
        return [program, "--app-name", _APP_NAME, "--", heading, body.replace("\\", "\\\\")]
    call = ["--dest", _DBUS_NAME, "--object-path", "/org/freedesktop/Notifications", "--method", f"{_DBUS_NAME}.Notify"]
    app, icon, heading, body = (json.dumps(text, ensure_ascii=False) for text in (_APP_NAME, "", heading, body))
    values = [app, "uint32 0", icon, heading, body, "@as []", "@a{sv} {}", "int32 -1"]
    return [program, "call", "--session", *call, "--", *values]


def _run(name: str, words: Sequence[str], given: str = "") -> None:
    try:
        status = subprocess.run(words, input=given.encode(), stdout=subprocess.DEVNULL).returncode
    except OSError as error:
        raise Failure(f"{name} cannot be run: {error.strerror}") from None
    if status:
        raise Failure(f"{name} exited with status {status}" if status > 0 else f"{name} was killed by signal {-status}")


def _sender_for(settings: dict[str, Any]) -> Send:
    if settings["webhook"]:
        return _webhook(settings["webhook"], settings["secret"])
    if settings["url"]:
        return _apprise(settings["url"])
    return _command(settings["command"]) if settings["command"] else _desktop()


def _read_until_closed(lines: queue.Queue[bytes]) -> None:
    """The input closes when the daemon dies. A command that still runs then ends along with this process."""
    for line in sys.stdin.buffer:
        lines.put(line)
    os.killpg(os.getpid(), signal.SIGKILL)


def main() -> None:
    lines: queue.Queue[bytes] = queue.Queue()
    threading.Thread(target=_read_until_closed, args=(lines,)).start()
    send = None
    while True:
        given, failure = json.loads(lines.get()), None
        try:
            with contextlib.redirect_stdout(sys.stderr):
                if send:
                    send(given)
                else:
                    send = _sender_for(given)
        except Exception as error:
            failure = str(error) if isinstance(error, Failure) else f"sending raised {type(error).__name__}"
        print(json.dumps(failure), flush=True)


if __name__ == "__main__":
    main()
