from board.store.state_table import StateTable


def test_a_table_survives_reopening_and_stays_small(tmp_path):
    table = StateTable(tmp_path, "t")
    table.update({"gone": 1, "kept": {"a": [1]}})
    for n in range(1000):
        table.update({"counter": n, "gone": None}, sync=False)
    assert dict(StateTable(tmp_path, "t")) == {"kept": {"a": [1]}, "counter": 999}
    assert len(table.path.read_bytes().splitlines()) < 300


def test_lines_that_cannot_be_read_hide_no_other_and_are_never_lost(tmp_path):
    content = b'{"v":1,"key":"a","value":1}\n{"v":2,"key":"b","value":2}\n{"v":1,"key":"c","val'
    (tmp_path / "t.jsonl").write_bytes(content)
    table = StateTable(tmp_path, "t")
    table.update({"d": 4})
    assert dict(StateTable(tmp_path, "t")) == {"a": 1, "d": 4}
    table.compact()
    assert (tmp_path / "t.unread").read_bytes().startswith(content)
