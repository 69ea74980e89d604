"""Local descriptors, and the image-to-class score on them."""

from collections.abc import Sequence

import torch
from torch import Tensor

from fsbench.nn.search import nearest


def unit_length(vectors: Tensor) -> Tensor:
    """Scale the last dimension to length 1. A zero vector stays zero."""
    return vectors * (vectors * vectors).sum(-1, keepdim=True).clamp_min(1e-24).rsqrt()


def to_descriptors(maps: Tensor) -> Tensor:
    """maps [n, d, h, w] -> descriptors [n, h * w, d] of unit length."""
    # Half precision cannot tell the cosines apart.
    return unit_length(maps.flatten(2).mT.to(torch.promote_types(maps.dtype, torch.float32)))


def image_to_class(images: Tensor, classes: Tensor, ks: Sequence[int]) -> Tensor:
    """For each k, the sum over an image's descriptors of their k largest dot products with a class's.

    images [n, m, d], classes [way, s, d] -> [len(ks), n, way], from one search
    """
    by_rank = nearest(images, classes, max(ks)).permute(3, 0, 2, 1).sum(-1)
    return torch.stack([by_rank[:k].sum(0) for k in ks])
