from collections.abc import Sequence

import torch
from torch import Tensor, nn

import fsbench
from fsbench.nn import output_shape, to_descriptors, unit_length


class CBAM(nn.Module):
    """A gate on the channels, then one on the positions (Woo et al., 2018)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        hidden = max(1, width // 16)
        self.channel = nn.Sequential(nn.Linear(width, hidden), nn.ReLU(), nn.Linear(hidden, width))
        self.spatial = nn.Sequential(nn.Conv2d(2, 1, 7, padding=3, bias=False), nn.BatchNorm2d(1))

    def forward(self, maps: Tensor) -> tuple[Tensor, Tensor]:
        """maps [n, c, h, w] -> the maps after the channel gate, and the spatial gate [n, 1, h, w]."""
        pixels = maps.permute(0, 2, 3, 1)
        channel_gate = self.channel(pixels.mean((1, 2))) + self.channel(pixels.flatten(1, 2).max(1).values)
        pixels = pixels * channel_gate.sigmoid()[:, None, None]
        summary = torch.stack([pixels.mean(3), pixels.max(3).values], dim=1)
        return pixels.permute(0, 3, 1, 2), self.spatial(summary).sigmoid()


@fsbench.register("madn4")
class MADN4(fsbench.LocalDescriptorMethod):
    """DN4, with channel and spatial attention after each block."""

    source = "Li et al., 2020"
    fidelity = "reconstructed"
    tuning = fsbench.Tuning(rate_factor=2)

    def __init__(self, k: int = 1) -> None:
        super().__init__(k)
        blocks = self.blocks()
        shapes = (output_shape(nn.Sequential(*blocks[: last + 1])) for last in range(len(blocks)))
        self.attention = nn.ModuleList(CBAM(width) for width, _, _ in shapes)

    def blocks(self) -> list[nn.Module]:
        return list(self.backbone) if isinstance(self.backbone, nn.Sequential) else [self.backbone]

    def attend(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The last maps, and their spatial gate."""
        maps, gate = images, None
        for block, attention in zip(self.blocks(), self.attention, strict=True):
            maps, gate = attention(block(maps if gate is None else maps * gate))
        assert gate is not None
        return maps, gate

    def embed(self, images: Tensor) -> Tensor:
        """A cosine would ignore the last spatial gate, so it becomes each descriptor's length, of mean 1."""
        maps, gate = self.attend(images)
        weights = gate.flatten(2).mT
        return to_descriptors(maps) * (weights / weights.mean(1, keepdim=True))

    def score_each_k(self, support: Tensor, query: Tensor, ks: Sequence[int]) -> Tensor:
        return super().score_each_k(unit_length(support), query, ks)

    def gates_to_draw(self, images: Tensor) -> dict[str, Tensor]:
        return {"Last spatial gate": self.attend(images)[1][:, 0]}
