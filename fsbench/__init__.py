"""A fair, fast benchmark suite for few-shot image classification."""

# Lazy, so that `fsbench --help` and the data commands never wait for torch.
from fsbench.errors import JobError, UsageError
lazy from fsbench.backbones import register_backbone
lazy from fsbench.conformance import check_method
lazy from fsbench.engine.checkpoints import load
lazy from fsbench.exchange.exporting import export_episodes
lazy from fsbench.exchange.importing import import_results
lazy from fsbench.gate import check
lazy from fsbench.method import Lesson, LocalDescriptorMethod, Method, Traits, Tuning
lazy from fsbench.registry import create_method, register
lazy from fsbench.report.writing import write_report
lazy from fsbench.runner import run
lazy from fsbench.runner.reproduction import reproduce
lazy from fsbench.usage.descriptors import analyse_descriptors
lazy from fsbench.usage.explanation import explain
lazy from fsbench.usage.prediction import predict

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
