"""Where and in what precision the work runs."""

import platform
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any

import torch

from fsbench.errors import UsageError


def choose_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "mps" if torch.mps.is_available() else "cpu")
    try:
        return torch.zeros(1, device=name).cpu().to(name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise UsageError(f"The device '{name}' is not available here. Use auto, cpu, cuda, cuda:N or mps.") from error


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch and pin cuDNN's choices, then give the caller its own state back."""
    cudnn = torch.backends.cudnn
    before = cudnn.deterministic, cudnn.benchmark
    cudnn.deterministic, cudnn.benchmark = True, False
    try:
        with torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type):
            (torch.default_generator.manual_seed if device.type == "cpu" else torch.manual_seed)(seed)
            yield
    finally:
        cudnn.deterministic, cudnn.benchmark = before


def random_state(device: torch.device) -> dict[str, torch.Tensor]:
    own = {} if device.type == "cpu" else {device.type: torch.get_device_module(device).get_rng_state(device)}
    return {"cpu": torch.get_rng_state()} | own


def restore_random_state(state: dict[str, torch.Tensor], device: torch.device) -> None:
    torch.set_rng_state(state["cpu"])
    if device.type != "cpu" and device.type in state:  # The state may have been saved on another kind of device.
        torch.get_device_module(device).set_rng_state(state[device.type], device)


@contextmanager
def true_float32() -> Iterator[None]:
    """Class scores differ in their fourth digit, which TF32 and bfloat16 do not hold."""
    backends: Any = torch.backends
    switches = [backends.cuda.matmul, backends.mkldnn.matmul]
    switches += [getattr(library, kind) for library in (backends.cudnn, backends.mkldnn) for kind in ("conv", "rnn")]
    before = [switch.fp32_precision for switch in switches]
    for switch in switches:
        switch.fp32_precision = "ieee"
    try:
        yield
    finally:
        for switch, precision in zip(switches, before, strict=True):
            switch.fp32_precision = precision


def describe_environment(device: torch.device) -> dict[str, str]:
    processor = f"{platform.machine()} {torch.backends.cpu.get_cpu_capability()}"
    return {
        **{package: version(package) for package in ("fsbench", "torch", "numpy", "numba", "pillow")},
        "python": platform.python_version(),
        "system": platform.system(),
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else f"{device.type} {processor}",
        "threads": str(torch.get_num_threads()),
    }
