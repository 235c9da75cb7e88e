"""Limits on how many decoded photos stay in memory, and for how long."""

import threading

from facesmith.ui.visit import Visit


class PhotoRetention:
    """Gradio cannot enforce these: it expires only states that are outputs, and counts API clients as sessions."""

    def __init__(self, capacity: int, lifetime_seconds: float) -> None:
        self._capacity, self._lifetime_seconds = capacity, lifetime_seconds
        self._timers: dict[Visit, threading.Timer] = {}  # oldest first
        self._lock = threading.RLock()

    def register(self, visit: Visit) -> None:
        """Restart the lifetime of `visit`'s photo, and release the oldest photo beyond the capacity."""
        with self._lock:
            self._cancel_timer(visit)
            self._timers[visit] = timer = threading.Timer(self._lifetime_seconds, self._release, [visit])
            timer.daemon = True
            timer.start()
            if len(self._timers) > self._capacity:
                self._release(next(iter(self._timers)))

    def _release(self, visit: Visit) -> None:
        with self._lock:
            self._cancel_timer(visit)
            visit.release_photo()

    def _cancel_timer(self, visit: Visit) -> None:
        if timer := self._timers.pop(visit, None):
            timer.cancel()
