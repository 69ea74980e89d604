"""A worker of the local executor: it runs the task on its standard input."""

import os
import pickle
import signal
import sys
import threading


def main() -> None:
    task = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_stop_when_input_closes, daemon=True).start()
    task()


def _stop_when_input_closes() -> None:
    os.read(sys.stdin.fileno(), 1)  # Not through sys.stdin, whose lock would block Python's exit.
    signal.raise_signal(signal.SIGTERM)


if __name__ == "__main__":
    main()
