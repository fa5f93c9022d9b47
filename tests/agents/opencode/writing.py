"""Writes an OpenCode database as OpenCode does: in WAL mode, with the tables of a recorded run."""

import itertools
import json
import sqlite3
from contextlib import closing

from tests.support import FIXTURES

RECORDED = FIXTURES / "opencode/turns/home/.local/share/opencode/opencode.db"
START = 1_700_000_000_000
TOKENS = {"input": 100, "output": 20, "reasoning": 5, "cache": {"read": 1000, "write": 0}}
STEP = {"type": "step-start"}


def text(words, **more):
    return {"type": "text", "text": words, **more}


def tool(name, arguments, status="completed", **state):
    return {"type": "tool", "tool": name, "callID": "c", "state": {"status": status, "input": arguments, **state}}


class Database:
    """Each write is 10 ms after the last. Rows go to the session that was started last."""

    def __init__(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path, self.connection = path, sqlite3.connect(path, isolation_level=None)
        self.execute = self.connection.execute
        with closing(sqlite3.connect(f"{RECORDED.as_uri()}?immutable=1", uri=True)) as recorded:
            schema = [sql for (sql,) in recorded.execute("SELECT sql FROM sqlite_master WHERE sql NOT NULL")]
        self.connection.executescript(";".join(["PRAGMA synchronous = OFF", "PRAGMA journal_mode = WAL", *schema]))
        self._times = itertools.count(START, 10)

    def start(self, session="ses_1", **columns):
        self.session, now = session, next(self._times)
        row = {"id": session, "project_id": "p", "slug": "s", "directory": "/srv/shop", "title": "Work"}
        self._insert("session", row | {"version": "1.19.5", "time_created": now, "time_updated": now} | columns)
        return self

    def ask(self, *parts):
        self._prompt = self._message({"role": "user"}, parts)
        return self._prompt

    def reply(self, *parts, is_complete=True, **info):
        base = {"role": "assistant", "parentID": self._prompt, "modelID": "glm-4.6"}
        base |= {"finish": "stop", "tokens": TOKENS} if is_complete else {}
        return self._message(base | info, [STEP, *parts], is_complete)

    def rewrite_last_part(self, part):
        change = "UPDATE part SET data = ?, time_updated = ? WHERE rowid = (SELECT max(rowid) FROM part)"
        self.execute(change, [json.dumps(part, separators=(",", ":")), next(self._times)])

    def _message(self, info, parts, is_complete=False):
        now = next(self._times)
        times = {"created": now} | ({"completed": now + 5} if is_complete else {})
        common = {"session_id": self.session, "time_created": now, "time_updated": now}
        self._insert("message", common | {"id": f"msg_{now}", "data": {"time": times} | info})
        for index, part in enumerate(parts):
            self._insert("part", common | {"id": f"prt_{now}{index:02}", "message_id": f"msg_{now}", "data": part})
        return f"msg_{now}"

    def _insert(self, table, row):
        values = [json.dumps(it, separators=(",", ":")) if type(it) in (dict, list) else it for it in row.values()]
        self.execute(f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})", values)

    def close(self):
        self.connection.close()
