"""A scripted ACP agent, in its own process. A prompt that is a JSON array is its script; any other is echoed.

It uses the standard library alone, so that it starts at once. Flags change how it starts, and all that it is sent
is kept in `~/agent/<its session id>.jsonl`.
"""

import json
import os
import queue
import signal
import subprocess
import sys
import threading
import time
import uuid
from pathlib import Path
from urllib.parse import unquote, urlsplit

FLAGS = sys.argv[1:]
FOLDER = Path.home() / "agent"
OPTIONS = [{"optionId": kind, "name": kind, "kind": kind} for kind in ("allow_always", "allow_once", "reject_once")]
SLEEPER = [sys.executable, "-S", "-c", "import signal, time; signal.signal(15, signal.SIG_IGN); time.sleep(120)"]


def send(**message):
    os.write(1, json.dumps({"jsonrpc": "2.0"} | message).encode() + b"\n")


class Agent:
    def __init__(self):
        self.id = next((flag[5:] for flag in FLAGS if flag.startswith("--id=")), str(uuid.uuid4()))
        self.cancelled = threading.Event()
        self.answers = queue.Queue()
        self.model = "acme/small"
        # `--modes=a,b` offers those modes, and starts in the first.
        self.modes = next((flag[8:].split(",") for flag in FLAGS if flag.startswith("--modes=")), [])
        self.mode = self.modes[0] if self.modes else None

    def serve(self):
        for line in sys.stdin:
            message = json.loads(line)
            method, params = message.get("method"), message.get("params", {})
            self.id = params.get("sessionId", self.id)
            with (FOLDER / f"{self.id}.jsonl").open("a") as log:
                log.write(line)
            if method is None:
                self.answers.put(message)
            elif method == "session/cancel":
                self.cancelled.set()
            elif method == "session/prompt":
                self.cancelled.clear()
                threading.Thread(target=self.prompt, args=(message["id"], params["prompt"]), daemon=True).start()
            elif "id" in message:
                getattr(self, method.rpartition("/")[2])(message["id"], params)

    def initialize(self, request, _):
        about = {"name": next((flag[7:] for flag in FLAGS if flag.startswith("--name=")), "scripted")}
        can = {"loadSession": "--no-load" not in FLAGS}
        send(id=request, result={"protocolVersion": 1, "agentCapabilities": can, "agentInfo": about})

    def new(self, request, _):
        if "--gated" in FLAGS:
            self.until("may-start")
        send(id=request, result={"sessionId": self.id} | self.models() | self.offered_modes())

    def load(self, request, _):
        self.say("replayed before the answer")
        send(id=request, result=self.models())
        self.say("replayed after the answer")

    def set_config_option(self, request, params):
        if params["value"] not in ("acme/small", "acme/large"):
            return send(id=request, error={"code": -32602, "message": "no such model"})
        self.model = params["value"]
        return send(id=request, result=self.models())

    def set_mode(self, request, params):
        if "--locked" in FLAGS:
            return send(id=request, error={"code": -32602, "message": "the mode is locked"})
        self.mode = params["modeId"]
        return send(id=request, result={})

    def offered_modes(self):
        offered = [{"id": mode, "name": mode} for mode in self.modes]
        return {"modes": {"currentModeId": self.mode, "availableModes": offered}} if offered else {}

    def enter(self, mode):
        self.mode = mode
        self.update("current_mode_update", {"currentModeId": mode})

    def models(self):
        offered = [{"value": f"acme/{size}", "name": size.title()} for size in ("small", "large")]
        option = {"id": "m", "category": "model", "type": "select", "currentValue": self.model, "options": offered}
        return {} if "--no-models" in FLAGS else {"configOptions": [option]}

    def prompt(self, request, blocks):
        self.blocks, self.reply = blocks, {"result": {"stopReason": "end_turn"}}
        text = [block["text"] for block in blocks if block["type"] == "text"][-1]
        for step, *arguments in json.loads(text) if text.startswith("[[") else [["say", text]]:
            if not self.cancelled.is_set():
                getattr(self, step)(*arguments)
        is_cancelled = self.cancelled.is_set() and "error" not in self.reply
        send(id=request, **({"result": {"stopReason": "cancelled"}} if is_cancelled else self.reply))

    def update(self, kind, fields):
        send(method="session/update", params={"sessionId": self.id, "update": {"sessionUpdate": kind} | fields})

    def say(self, text):
        self.update("agent_message_chunk", {"content": {"type": "text", "text": text}})

    def think(self, text):
        self.update("agent_thought_chunk", {"content": {"type": "text", "text": text}})

    def ask(self, call, options=OPTIONS):
        params = {"sessionId": self.id, "toolCall": call, "options": options}
        send(id="asking", method="session/request_permission", params=params)
        outcome = self.answers.get()["result"]["outcome"]
        self.say(outcome.get("optionId", outcome["outcome"]))

    def switch(self, model):
        self.model = model
        self.update("config_option_update", self.models())

    def until(self, name):
        while not ((FOLDER / name).exists() or self.cancelled.wait(0.01)):
            pass

    def touch(self, name):
        (FOLDER / name).touch()

    def spawn(self, apart):
        subprocess.Popen(SLEEPER, start_new_session=apart)

    def describe(self):
        links = [block for block in self.blocks if block["type"] == "resource_link"]
        files = {link["name"]: Path(unquote(urlsplit(link["uri"]).path)).read_text() for link in links}
        facts = {"id": self.id, "pid": os.getpid(), "cwd": os.getcwd(), "env": dict(os.environ), "files": files}
        self.say(json.dumps(facts | {"model": self.model, "mode": self.mode, "first": self.blocks[0]["text"]}))

    def finish(self, result):
        self.reply = {"result": {"stopReason": "end_turn"} | result}

    def refuse(self, message):
        self.reply = {"error": {"code": -32000, "message": message}}

    def hang(self):
        time.sleep(120)

    def write(self, descriptor, text, times=1):
        with open(descriptor, "w", closefd=False) as stream:
            stream.write(text * times)

    def exit(self, status):
        os._exit(status)


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    if "--stubborn" in FLAGS:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if "--banner" in FLAGS:
        print("Loaded cached credentials.", flush=True)
    Agent().serve()
    if "--stubborn" in FLAGS:
        time.sleep(120)
