"""Numba's decorators, as the kernels use them."""

from collections.abc import Callable
from functools import wraps
from typing import cast

import numba
import torch
from numba.core import event
from numba.extending import register_jitable
from torch import Tensor

from fsbench import progress


class _CompilationNotice(event.Listener):  # type: ignore[misc]
    given = False

    def on_start(self, _: object) -> None:
        if not self.given:
            progress.say("Compiling kernels for this processor, once. It takes up to half a minute.")
        self.given = True

    def on_end(self, _: object) -> None:
        pass


_NOTICE = _CompilationNotice()


def kernel(function: Callable[..., None]) -> Callable[..., None]:
    """Called with contiguous tensors, it runs on their arrays, with torch's thread count. It is cached on disk."""
    compiled = numba.njit(cache=True, parallel=True)(function)

    @wraps(compiled, updated=())
    def launch(*tensors: Tensor) -> None:
        threads = torch.get_num_threads()
        numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
        with event.install_listener("numba:compile", _NOTICE):
            compiled(*(tensor.detach().numpy() for tensor in tensors))
        if torch.get_num_threads() != threads:  # Numba's OpenMP layer resets it when it starts.
            torch.set_num_threads(threads)

    return launch


def part[Function: Callable[..., object]](function: Function) -> Function:
    """Compiled into the kernels that call it."""
    return cast(Function, register_jitable(no_cfunc_wrapper=True, error_model="numpy")(function))
