"""Local descriptors, and the image-to-class score on them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor

from fsbench.nn.search import nearest

_sample_size: ContextVar[int | None] = ContextVar("sample_size", default=None)


def unit_length(vectors: Tensor) -> Tensor:
    """Scale the last dimension to length 1. A zero vector stays zero."""
    return vectors * (vectors * vectors).sum(-1, keepdim=True).clamp_min(1e-24).rsqrt()


def to_descriptors(maps: Tensor) -> Tensor:
    """maps [n, d, h, w] -> descriptors [n, h * w, d] of unit length."""
    # Half precision cannot tell the cosines apart.
    return unit_length(maps.flatten(2).mT.to(torch.promote_types(maps.dtype, torch.float32)))


def image_to_class(images: Tensor, classes: Tensor, ks: Sequence[int]) -> Tensor:
    """For each k, the sum over an image's descriptors of their k largest dot products with a class's.

    images [n, m, d], classes [way, s, d] -> [len(ks), n, way], from one search. In training it may be an estimate: see
    `sampled`.
    """
    images, factor = sampled(images)
    by_rank = factor * nearest(images, classes, max(ks)).permute(3, 0, 2, 1).sum(-1)
    return torch.stack([by_rank[:k].sum(0) for k in ks])


def sampled(images: Tensor) -> tuple[Tensor, float]:
    """Some of the descriptors [n, m, d], and the factor that makes a sum over them an unbiased estimate of the whole.

    They are all there, except in a training step whose protocol sets `sampled_descriptors`.
    """
    size, count = _sample_size.get(), images.shape[1]
    if size is None or size >= count:
        return images, 1
    return images.index_select(1, torch.randperm(count, device=images.device)[:size]), count / size


@contextmanager
def sampling(size: int | None) -> Iterator[None]:
    token = _sample_size.set(size)
    try:
        yield
    finally:
        _sample_size.reset(token)
