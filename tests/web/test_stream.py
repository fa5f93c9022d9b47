import shutil
import time

from tests.support import json_lines


def until(frames, wanted):
    return next(data for _, _, data in frames if wanted(data))


def test_live_rows_come_first_and_then_every_change(board):
    board.post("over", kind="end")
    board.post("old", ts=5)
    board.post("live", kind="idle")
    with board.stream("/api/stream") as frames:
        assert next(frames) == ("session", None, board.row("live"))
        board.post("child", parent="live", name="Explore")
        assert until(frames, lambda row: row["id"] == "live")["status"] == "working"
        board.send([{"session": "over", "summary": n} for n in range(300)])
        # The clock's next tick may first announce the row as it was before the batch.
        assert until(frames, lambda row: row["id"] == "over" and row["count"] > 1)["count"] == 301
        (board.sessions / "old.jsonl").unlink()
        assert next(data for name, _, data in frames if name == "gone") == {"id": "old"}


def test_a_row_is_sent_when_the_clock_alone_changes_it(board):
    with board.stream("/api/stream") as frames:
        board.post("s", ts=time.time() - 15 * 60 + 1)
        assert until(frames, lambda row: row["status"] == "quiet")["id"] == "s"


def test_a_revision_is_the_whole_event_with_its_old_seq(board):
    board.post("s", "before")
    with board.stream("/api/stream?session=s") as frames:
        board.post("s", "ignored", running=True)
        board.post("other")
        board.send([{"session": "s", "id": "a", **fields} for fields in ({"cmd": "a\n\nb"}, {"ok": True})])
        board.send({"session": "s", "id": "a", "removed": True})
        events = [next(frames)[2] for _ in range(3)]
    assert [(event["seq"], event["cmd"], event.get("ok"), event.get("removed")) for event in events] == [
        (2, "a\n\nb", None, None),
        (2, "a\n\nb", True, None),
        (2, "a\n\nb", True, True),
    ]


def test_resuming_has_no_gap_or_repeat_even_without_the_cache(board):
    with board.stream("/api/stream?session=s") as frames:
        board.send([{"session": "s", "summary": n} for n in range(450)])
        last_id = [next(frames) for _ in range(10)][-1][1]
    board.stop()
    shutil.rmtree(board.home / "cache")
    with board.start().stream("/api/stream?session=s", {"Last-Event-ID": last_id}) as frames:
        board.post("s", "450")
        assert [next(frames)[2]["summary"] for _ in range(441)] == [str(n) for n in range(10, 451)]


def test_a_page_names_where_its_stream_starts(board):
    board.post("s", "one")
    cursor = board.get("/api/sessions/s/events")["cursor"]
    board.post("s", "two")
    with board.stream(f"/api/stream?session=s&after={cursor}") as frames:
        assert next(frames)[2]["summary"] == "two"


def test_an_unknown_id_or_a_replaced_log_gets_reset(board):
    board.post("s")
    for unknown in ("nonsense", "99-0", "1-0", "9" * 5000):
        with board.stream("/api/stream?session=s", {"Last-Event-ID": unknown}) as frames:
            assert next(frames)[0] == "reset"
    with board.stream("/api/stream?session=s") as frames:
        (board.home / "new").write_text(json_lines({"ts": 1}, {"ts": 2}))
        (board.home / "new").replace(board.sessions / "s.jsonl")
        assert next(frames)[0] == "reset"
        board.post("s", "after")
        assert next(frames)[2]["summary"] == "after"
