"""A fair, fast benchmark suite for few-shot image classification."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fsbench.errors import JobError, UsageError

if TYPE_CHECKING:
    from fsbench.engine.checkpoints import load
    from fsbench.method import LocalDescriptorMethod, Method, Traits, Tuning
    from fsbench.registry import create_method, register
    from fsbench.runner import run

__all__ = [
    "JobError",
    "LocalDescriptorMethod",
    "Method",
    "Traits",
    "Tuning",
    "UsageError",
    "create_method",
    "load",
    "register",
    "run",
]

# Imported on first use, so that `fsbench --help` and the data commands never wait for torch.
_HOMES = {
    "LocalDescriptorMethod": "method",
    "Method": "method",
    "Traits": "method",
    "Tuning": "method",
    "create_method": "registry",
    "load": "engine.checkpoints",
    "register": "registry",
    "run": "runner",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fsbench' has no attribute '{name}'")
    return getattr(import_module(f"fsbench.{_HOMES[name]}"), name)
