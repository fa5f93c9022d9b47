"""Keeps Python's full garbage collections, which stop every thread, small and away from busy moments."""

import gc
import time

_FREEZE_AFTER_SESSIONS = 500
_QUIET_PROCESSOR_SECONDS = 0.05
_YOUNG_COLLECTIONS_TO_A_FULL_ONE = 5


class GarbageCollector:
    """A full collection takes about 10 ms for each thousand sessions, unless they are frozen, which exempts them."""

    def __init__(self) -> None:
        self._frozen_sessions = 0
        self._processor_seconds = time.process_time()
        gc.set_threshold(10_000, 2, 1000)  # Python starts a full collection only if the board is never quiet

    def tick(self, sessions: int) -> None:
        """Call it about once a second, with the number of sessions."""
        before, self._processor_seconds = self._processor_seconds, time.process_time()
        is_quiet = self._processor_seconds - before < _QUIET_PROCESSOR_SECONDS
        if is_quiet and gc.get_count()[2] >= _YOUNG_COLLECTIONS_TO_A_FULL_ONE:
            gc.collect()
            gc.freeze()
        elif sessions >= self._frozen_sessions + _FREEZE_AFTER_SESSIONS:
            self._frozen_sessions = sessions
            gc.collect(1)
            gc.freeze()
