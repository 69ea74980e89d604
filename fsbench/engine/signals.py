"""Hold back a request to stop until the training can be saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

STOPS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGUSR2") if hasattr(signal, name)
]  # USR2: submitit's.


@contextmanager
def holding_signals() -> Iterator[list[int]]:
    """Yield the signals that have come. At the end their own handlers get them. A second Ctrl-C does not wait."""
    held: list[int] = []

    def hold(number: int, _: FrameType | None) -> None:
        if number == signal.SIGINT and number in held:
            raise KeyboardInterrupt
        held.append(number)

    may_handle = threading.current_thread() is threading.main_thread()
    heeded = [number for number in STOPS if may_handle and signal.getsignal(number) not in (None, signal.SIG_IGN)]
    before = {number: signal.signal(number, hold) for number in heeded}
    try:
        yield held
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        for number in dict.fromkeys(held):
            signal.raise_signal(number)
