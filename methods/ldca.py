from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import fsbench
from fsbench.nn import output_shape, pooled_convolution, pooled_patches, to_descriptors

PATCH, WIDTH, HEADS, BLOCKS = 16, 128, 8, 8


class Context(nn.Module):
    """A transformer over the patches of the pooled map: [n, c, h, w] -> [n, pool / 16, pool / 16, 128]."""

    def __init__(self, inputs: int, pool: int, mlp: int, dropout: float) -> None:
        super().__init__()
        self.pool, self.side = pool, pool // PATCH
        self.patches = nn.Linear(inputs * PATCH**2, WIDTH)
        self.positions = nn.Parameter(torch.zeros(self.side**2, WIDTH))
        blocks = (
            nn.TransformerEncoderLayer(WIDTH, HEADS, mlp, dropout, "gelu", batch_first=True, norm_first=True)
            for _ in range(BLOCKS)
        )
        last = nn.LayerNorm(WIDTH)
        nn.init.constant_(last.weight, 0.1)
        self.transformer = nn.Sequential(*blocks, last)

    def forward(self, maps: Tensor) -> Tensor:
        tokens = self.transformer(pooled_patches(maps, self.pool, PATCH, self.patches) + self.positions)
        return torch.unflatten(tokens, 1, (self.side, self.side))


@fsbench.register("ldca")
class LDCA(fsbench.LocalDescriptorMethod):
    """DN4 on descriptors that a transformer gives global context, through a learned gate."""

    source = "Wang and Yan, 2024"
    fidelity = "reconstructed"
    tuning = fsbench.Tuning(logit_factor=2)

    def __init__(
        self,
        k: int = 1,
        pool: int = 64,
        context: bool = True,
        channels: Literal[64, 128] = 64,
        gate_scales: Literal["context", "local"] = "context",
        gate_from: Literal["pooled", "map"] = "pooled",
        mlp: int = 256,
        dropout: float = 0.0,
    ) -> None:
        if pool < PATCH or pool % PATCH:
            raise fsbench.UsageError(f"pool must be a positive multiple of {PATCH}, not {pool}.")
        if mlp < 1 or not 0 <= dropout < 1:
            raise fsbench.UsageError("mlp must be at least 1, and dropout from 0 to below 1.")
        super().__init__(k)
        self.pool, self.gate_scales, self.gate_from = pool, gate_scales, gate_from
        inputs, _, _ = output_shape(self.backbone)
        self.context = Context(inputs, pool, mlp, dropout) if context else None
        if context:
            self.fit_context = nn.Identity() if channels == WIDTH else nn.Linear(WIDTH, inputs, bias=False)
            self.fit_local = nn.Linear(inputs, WIDTH) if channels == WIDTH else nn.Identity()
            self.gate = nn.Conv2d(inputs, 1, 3, padding=1)
            # A shut ReLU gate gets no gradient, and leaves DN4. So it starts wide open, and the context starts faint.
            nn.init.zeros_(self.gate.weight)
            self.gate.bias = nn.Parameter(torch.ones(1))

    def embed(self, images: Tensor) -> Tensor:
        maps = self.backbone(images)
        if self.context is None:
            return to_descriptors(maps)
        local = self.fit_local(maps.movedim(1, 3)).movedim(3, 1)
        context = resize(self.fit_context(self.context(maps)).movedim(3, 1), like=maps)
        gate = self.gate_map(maps)
        return to_descriptors(local + gate * context if self.gate_scales == "context" else gate * local + context)

    def gate_map(self, maps: Tensor) -> Tensor:
        """The backbone's maps [n, c, h, w] -> the gate [n, 1, h, w]."""
        gate = pooled_convolution(maps, self.pool, self.gate) if self.gate_from == "pooled" else self.gate(maps)
        return resize(F.relu(gate), like=maps)

    def descriptor_stages(self, images: Tensor) -> dict[str, Tensor]:
        if self.context is None:
            return super().descriptor_stages(images)
        return {"Before the context": to_descriptors(self.backbone(images)), "After the context": self.embed(images)}

    def gates_to_draw(self, images: Tensor) -> dict[str, Tensor]:
        if self.context is None:
            return {}
        return {f"Gate on the {self.gate_scales} part": self.gate_map(self.backbone(images))[:, 0]}


def resize(maps: Tensor, like: Tensor) -> Tensor:
    return F.interpolate(maps, like.shape[2:], mode="bilinear")
