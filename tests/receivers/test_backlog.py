from board.receivers.backlog import last_to_read_first
from board.system.files import FileStamp


def reading_order(sizes_newest_first, workers=3):
    files = {str(age): FileStamp(0, size, -age) for age, size in enumerate(sizes_newest_first)}
    return [int(path) for path in reversed(last_to_read_first(files, workers))]


def test_files_of_one_size_are_read_newest_first():
    assert reading_order([5] * 10) == list(range(10))
    assert reading_order([5, 900]) == [0, 1]
    assert reading_order([]) == []


def test_a_large_old_file_is_started_while_the_other_workers_have_work_left():
    assert reading_order([10] * 12 + [25]) == [0, 1, 2, 3, 4, 5, 6, 7, 12, 8, 9, 10, 11]


def test_even_the_largest_file_waits_for_the_newest():
    assert reading_order([10] * 5 + [9000]) == [0, 1, 2, 5, 3, 4]
