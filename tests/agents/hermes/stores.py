"""Writes a Hermes home as Hermes and its web UI do, on the real schema."""

import json
import shutil
import sqlite3
from contextlib import closing

from tests.support import FIXTURES

SAMPLE = FIXTURES / "hermes/sample/home/.hermes"
CASES = json.loads((FIXTURES / "hermes/cases.json").read_text())


def user(text, ts, **fields):
    return {"role": "user", "content": text, "timestamp": ts, **fields}


def assistant(text, ts, **fields):
    return {"role": "assistant", "content": text, "timestamp": ts, **fields}


def call(call_id, name, ts, text="", **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return assistant(text, ts, tool_calls=[{"id": call_id, "type": "function", "function": function}])


def result(call_id, ts, **content):
    return {"role": "tool", "content": json.dumps(content), "timestamp": ts, "tool_call_id": call_id}


class HermesHome:
    def __init__(self, folder):
        self.folder = folder
        self.database = folder / "state.db"
        self.web_folder = folder / "webui/sessions"
        self.web_folder.mkdir(parents=True)
        draft = shutil.copyfile(SAMPLE / "state.db", folder / "draft.db")
        with closing(sqlite3.connect(draft)) as db:
            db.executescript("DELETE FROM messages; DELETE FROM session_model_usage; DELETE FROM sessions;")
        draft.rename(self.database)
        self.connect()

    def connect(self):
        self.db = sqlite3.connect(self.database)
        self.db.execute("PRAGMA synchronous = OFF")

    def close(self):
        self.db.close()

    def sql(self, statement, *values):
        with self.db:
            self.db.execute(statement, values)

    def insert(self, table, **row):
        self.db.execute(f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})", [*row.values()])

    def start(self, session, *messages, **columns):
        self.insert("sessions", **{"id": session, "source": "cli", "started_at": 1.0} | columns)
        self.append(session, *messages)

    def append(self, session, *messages):
        with self.db:
            for message in messages:
                row = dict(message)
                if "tool_calls" in row:
                    row["tool_calls"] = json.dumps(row["tool_calls"])
                if isinstance(row["content"], list):
                    row["content"] = "\x00json:" + json.dumps(row["content"])
                self.insert("messages", session_id=session, **row)

    def replace(self, session, *messages):
        self.db.execute("DELETE FROM messages WHERE session_id = ?", (session,))
        self.append(session, *messages)

    def compact(self, session, *messages):
        self.db.execute("UPDATE messages SET active = 0, compacted = 1 WHERE session_id = ? AND active", (session,))
        self.append(session, *messages)

    def rewind(self, session, count):
        newest = "SELECT id FROM messages WHERE session_id = ? AND active ORDER BY id DESC LIMIT ?"
        self.sql(f"UPDATE messages SET active = 0 WHERE id IN ({newest})", session, count)

    def save(self, session, *messages, **fields):
        draft = self.web_folder / f"{session}.tmp.1"
        draft.write_text(json.dumps({"session_id": session, **fields, "messages": messages}, indent=2))
        return draft.replace(self.web_folder / f"{session}.json")


def said(events):
    """The texts of the prompts and replies."""
    return [event.get("detail", "") for event in events if event["kind"] in ("prompt", "message")]
