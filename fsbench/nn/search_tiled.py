"""The search in torch alone, a tile of queries at a time, for any device and type."""

from collections.abc import Iterator

from torch import Tensor

TILE_ELEMENTS = 1 << 22


def forward(query: Tensor, support: Tensor, values: Tensor, indices: Tensor) -> None:
    for tile in _tiles(query, support):
        best = (query[tile] @ support.mT).topk(values.shape[1], dim=2)
        values[..., tile] = best.values.mT
        if indices.numel():
            indices[..., tile] = best.indices.mT


def backward(
    query: Tensor, support: Tensor, indices: Tensor, upstream: Tensor, query_grad: Tensor, support_grad: Tensor
) -> None:
    # Matrix products with a sparse tile, as scattered sums would depend on a GPU's order of threads.
    for tile in _tiles(query, support):
        chosen = indices[..., tile].mT.long()
        weights = query.new_zeros(*chosen.shape[:2], support.shape[1]).scatter_(2, chosen, upstream[..., tile].mT)
        query_grad[tile] = (weights @ support).sum(0)
        support_grad += weights.mT @ query[tile]


def _tiles(query: Tensor, support: Tensor) -> Iterator[slice]:
    width = max(1, TILE_ELEMENTS // max(1, support.shape[0] * support.shape[1]))
    return (slice(start, start + width) for start in range(0, len(query), width))
