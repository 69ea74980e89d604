"""The protocol's optimisers and schedule, assigned by the kind of layer and never by the method."""

from typing import Any

import torch
from torch import nn

from fsbench.engine.muon import Muon
from fsbench.protocols.schema import TrainSettings

BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d)


def schedule(settings: TrainSettings, step: int, steps: int, episodes_per_step: int = 1) -> float:
    """The share of the full learning rate at a step, counted from 0."""
    warmup = min(1, (step + 1) / max(1, settings.warmup_steps))
    decay = min(1, (steps - step) / max(1, settings.decay_fraction * steps))
    halvings = step * episodes_per_step // settings.halve_every if settings.halve_every else 0
    return warmup * decay / (1 << halvings)


class Optimiser:
    """Muon on convolution filters where the protocol asks for it, and AdamW on all else."""

    def __init__(self, model: nn.Module, settings: TrainSettings, replayed: bool = False) -> None:
        layers = list(model.modules())
        filters = {
            layer.weight
            for layer in layers
            if settings.muon_learning_rate and isinstance(layer, nn.Conv2d) and layer.out_channels > 1
        }
        norms = {part for layer in layers if isinstance(layer, BATCH_NORMS) for part in layer.parameters()}
        trained = [part for part in model.parameters() if part.requires_grad]
        groups: list[dict[str, Any]] = [
            {"params": [part for part in trained if part not in filters and part not in norms]},
            {"params": [p for p in trained if p in norms], "lr": settings.norm_learning_rate or settings.learning_rate},
        ]
        self._optimisers: list[torch.optim.Optimizer] = [
            torch.optim.AdamW(groups, settings.learning_rate, weight_decay=settings.weight_decay, fused=True)
        ]
        if settings.muon_learning_rate and (matrices := [part for part in trained if part in filters]):
            self._optimisers.append(Muon(matrices, settings.muon_learning_rate, settings.weight_decay))
        self._rates = [group["lr"] for group in self._groups()]
        self._replayed = replayed
        if replayed:  # A graph reads a tensor at each replay, but keeps a number as it was recorded.
            for group in self._groups():
                group["lr"] = torch.zeros((), device=trained[0].device)

    def set_rates(self, factor: float) -> None:
        for group, rate in zip(self._groups(), self._rates, strict=True):
            group["lr"] = group["lr"].fill_(rate * factor) if self._replayed else rate * factor

    def step(self) -> None:
        for group in self._groups():  # torch demands this flag in a recording, and warns of it outside one.
            group["capturable"] = self._replayed and torch.cuda.is_current_stream_capturing()
        for optimiser in self._optimisers:
            optimiser.step()

    def state(self) -> list[dict[int, Any]]:
        return [optimiser.state_dict()["state"] for optimiser in self._optimisers]

    def restore(self, state: list[dict[int, Any]]) -> None:
        for optimiser, own in zip(self._optimisers, state, strict=True):
            optimiser.load_state_dict(optimiser.state_dict() | {"state": own})

    def _groups(self) -> list[dict[str, Any]]:
        return [group for optimiser in self._optimisers for group in optimiser.param_groups]
