import asyncio
import shutil

from board.store.cache import Cache


def test_writing_back_moves_what_was_saved_into_the_file_itself(tmp_path):
    def in_the_file_alone(name):
        (tmp_path / name).mkdir()
        shutil.copy(tmp_path / "cache/rows.db", tmp_path / name)
        copy = Cache(tmp_path / name, "a test")
        summaries = copy.summaries()
        copy.close()
        return summaries

    cache = Cache(tmp_path / "cache", "a test")
    cache.save([("s.jsonl", b"summary", b"timeline")])
    assert in_the_file_alone("before") == {}
    asyncio.run(cache.write_back())
    assert in_the_file_alone("after") == {"s.jsonl": b"summary"}
    cache.close()
