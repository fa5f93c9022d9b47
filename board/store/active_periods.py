"""When a session was active, in a form that is small enough to keep in memory for every session."""

from array import array
from bisect import bisect_left, bisect_right

from board.store.timeline import Timeline

LONGEST_PAUSE = 15 * 60
"""Events that are at most this far apart belong to one period of activity."""


def active_periods(timeline: Timeline) -> bytes:
    """The times of the first and last event of each period, oldest first, as packed doubles.

    The search jumps from pause to pause, so the cost depends on how long the session ran and not on its events.
    """
    order, times = timeline.order, timeline.times
    bounds = array("d")
    position = 0
    while position < len(order):
        start = end = times[order[position]]
        while (position := bisect_right(order, end + LONGEST_PAUSE, position, key=times.__getitem__)) < len(order):
            if times[order[position - 1]] == end:
                break
            end = times[order[position - 1]]
        bounds.extend((start, times[order[position - 1]]))
    return bounds.tobytes()


def was_active(periods: bytes, since: float, until: float) -> bool:
    """Whether one of the periods reaches into the time from `since` up to, but not including, `until`."""
    bounds = memoryview(periods).cast("d")
    first = bisect_left(bounds, since)
    is_within_period = first % 2 == 1
    return since < until and (is_within_period or (first < len(bounds) and bounds[first] < until))
