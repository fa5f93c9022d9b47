import pytest

from board.queries.family.timebar import WIDTH, Axis
from board.store.spans import Span, spans_of


@pytest.mark.parametrize(
    ("events", "worked", "waited"),
    [
        ([(0, "prompt"), (10, "idle"), (100, "prompt"), (105, "idle")], 15, 0),
        ([(0, "prompt"), (10, "wait"), (40, "edit"), (50, "idle")], 20, 30),
        ([(0, "prompt"), (10, "wait", 5), (40, "edit"), (50, "idle")], 45, 5),
        ([(0, "prompt"), (10, "wait", 30), (20, "wait", 30), (60, "idle")], 20, 40),
        ([(0, "prompt"), (10, "edit"), (5000, "session"), (5010, "prompt"), (5020, "idle")], 20, 0),
        ([(0, "prompt"), (10, "wait")], 10, 5990),
        ([(5900, "edit")], 100, 0),
        ([(0, "session"), (9, "end")], 0, 0),
    ],
)
def test_time_worked_and_waited(engine, events, worked, waited):
    for at, kind, *duration in events:
        engine.post(kind=kind, ts=engine.now - 6000 + at, duration=next(iter(duration), None))
    session = engine.registry.opened("s")
    spans = spans_of(session.log.timeline(), engine.registry.status_of(session), engine.now)
    assert (spans.worked, spans.waited) == (worked, waited)


def test_a_night_between_two_turns_leaves_the_bar_to_the_work():
    axis = Axis([Span(0, 600, 1), Span(40_000, 40_600, 2)])
    assert 0.48 * WIDTH < axis.x(600) < axis.x(40_000) < 0.52 * WIDTH
    assert axis.time(axis.x(40_300)) == pytest.approx(40_300)
    assert [pause.seconds for pause in axis.breaks] == [39_400]
