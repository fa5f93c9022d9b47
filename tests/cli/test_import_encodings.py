"""`board import` reads UTF-8 however it was saved, and refuses any other encoding by name."""

import json

import pytest

from tests.agents.feeding import line

PROMPTS = ["plain", "café", "naïve – too", "“quoted”"]
TRANSCRIPT = "".join(
    json.dumps(line("user", text, at), ensure_ascii=False) + "\n" for at, text in enumerate(PROMPTS, 1)
)


def imported(daemon, data, name="s.jsonl"):
    (daemon.user_home / name).write_bytes(data)
    result = daemon.cli("import", name)
    return result, [event["summary"] for event in daemon.events("s")]


def test_no_other_encoding_is_read(board):
    board.post("e", "café")
    export = board.cli("export", "e", "--format", "jsonl").stdout
    for encoding in ("utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"):
        for text in (TRANSCRIPT, export, "".join(TRANSCRIPT.splitlines(keepends=True)[:2]).replace("\n", "\r\n")):
            result, summaries = imported(board, text.encode(encoding))
            assert (result.returncode, summaries, "no transcript" in result.stderr) == (1, [], False)
            assert "s.jsonl: cannot be read: it is not UTF-8" in result.stderr, encoding


@pytest.mark.parametrize(
    ("data", "summaries", "note"),
    [
        (TRANSCRIPT.replace("\n", "\r\n").encode("utf-8-sig"), PROMPTS, ""),
        (TRANSCRIPT.encode().replace("é".encode(), b"\xc3"), ["plain", "caf\ufffd", *PROMPTS[2:]], "in 1 line"),
        (TRANSCRIPT.encode().partition(b"\xa9")[0], ["plain"], ""),
    ],
    ids=["from Windows", "a torn character", "cut inside a character"],
)
def test_utf8_is_read(board, data, summaries, note):
    result, stored = imported(board, data)
    assert (result.returncode, stored, note in result.stderr) == (0, summaries, True)
