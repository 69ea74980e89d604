"""A fair, fast benchmark suite for few-shot image classification."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fsbench.errors import JobError, UsageError

if TYPE_CHECKING:
    from fsbench.engine.checkpoints import load
    from fsbench.gate import check
    from fsbench.method import LocalDescriptorMethod, Method, Traits, Tuning
    from fsbench.registry import create_method, register
    from fsbench.report.writing import write_report
    from fsbench.runner import run
    from fsbench.runner.reproduction import reproduce

__all__ = [
    "JobError",
    "LocalDescriptorMethod",
    "Method",
    "Traits",
    "Tuning",
    "UsageError",
    "check",
    "create_method",
    "load",
    "register",
    "reproduce",
    "run",
    "write_report",
]

# Imported on first use, so that `fsbench --help` and the data commands never wait for torch.
_HOMES = {
    "LocalDescriptorMethod": "method",
    "Method": "method",
    "Traits": "method",
    "Tuning": "method",
    "check": "gate",
    "create_method": "registry",
    "load": "engine.checkpoints",
    "register": "registry",
    "reproduce": "runner.reproduction",
    "run": "runner",
    "write_report": "report.writing",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fsbench' has no attribute '{name}'")
    return getattr(import_module(f"fsbench.{_HOMES[name]}"), name)
