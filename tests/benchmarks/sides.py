"""One side of a comparison, in a process of its own, so that neither inherits the other's memory or settings."""

import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from unittest.mock import patch

_round = None


@contextmanager
def side(workload, huge_pages, **arguments):
    """Yield a function that runs one round of the workload, and returns its seconds. One round has warmed it up."""
    if arguments["device"] != "cpu":  # The host's memory does not matter there, and a process takes seconds to start.
        yield partial(_seconds, workload(**arguments))
        return
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        with patch.dict(os.environ, THP_MEM_ALLOC_ENABLE=str(int(huge_pages))):
            pool.submit(_prepare, workload, arguments).result()
        yield lambda: pool.submit(_time_round).result()


def _prepare(workload, arguments):
    global _round
    _round = workload(**arguments)


def _time_round():
    return _seconds(_round)


def _seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start
