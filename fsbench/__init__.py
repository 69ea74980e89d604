"""A fair, fast benchmark suite for few-shot image classification."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fsbench.errors import JobError, UsageError

if TYPE_CHECKING:
    from fsbench.backbones import register_backbone
    from fsbench.conformance import check_method
    from fsbench.engine.checkpoints import load
    from fsbench.exchange.exporting import export_episodes
    from fsbench.exchange.importing import import_results
    from fsbench.gate import check
    from fsbench.method import Lesson, LocalDescriptorMethod, Method, Traits, Tuning
    from fsbench.registry import create_method, register
    from fsbench.report.writing import write_report
    from fsbench.runner import run
    from fsbench.runner.reproduction import reproduce
    from fsbench.usage.descriptors import analyse_descriptors
    from fsbench.usage.explanation import explain
    from fsbench.usage.prediction import predict

__all__ = [
    "JobError",
    "Lesson",
    "LocalDescriptorMethod",
    "Method",
    "Traits",
    "Tuning",
    "UsageError",
    "analyse_descriptors",
    "check",
    "check_method",
    "create_method",
    "explain",
    "export_episodes",
    "import_results",
    "load",
    "predict",
    "register",
    "register_backbone",
    "reproduce",
    "run",
    "write_report",
]

# Imported on first use, so that `fsbench --help` and the data commands never wait for torch.
_HOMES = {
    "Lesson": "method",
    "LocalDescriptorMethod": "method",
    "Method": "method",
    "Traits": "method",
    "Tuning": "method",
    "analyse_descriptors": "usage.descriptors",
    "check": "gate",
    "check_method": "conformance",
    "create_method": "registry",
    "explain": "usage.explanation",
    "export_episodes": "exchange.exporting",
    "import_results": "exchange.importing",
    "load": "engine.checkpoints",
    "predict": "usage.prediction",
    "register": "registry",
    "register_backbone": "backbones",
    "reproduce": "runner.reproduction",
    "run": "runner",
    "write_report": "report.writing",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fsbench' has no attribute '{name}'")
    return getattr(import_module(f"fsbench.{_HOMES[name]}"), name)
