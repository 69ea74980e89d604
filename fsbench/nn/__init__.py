"""The parts that methods are built from."""

from fsbench.nn.backbones import Conv4
from fsbench.nn.descriptors import image_to_class, sampled, to_descriptors, unit_length
from fsbench.nn.pooled import pooled_convolution, pooled_patches
from fsbench.nn.search import nearest, nearest_with_indices

__all__ = [
    "Conv4",
    "image_to_class",
    "nearest",
    "nearest_with_indices",
    "pooled_convolution",
    "pooled_patches",
    "sampled",
    "to_descriptors",
    "unit_length",
]
