"""The parts that methods are built from."""

from fsbench.nn.backbones import Conv4
from fsbench.nn.descriptors import image_to_class, sampled, to_descriptors, unit_length
from fsbench.nn.heads import flattening, linear_head, output_shape
from fsbench.nn.pooled import pooled_convolution, pooled_patches
from fsbench.nn.regression import one_hot_support, ridge, support_labels
from fsbench.nn.resnets import ResNet12, ResNet18
from fsbench.nn.search import nearest, nearest_with_indices

__all__ = [
    "Conv4",
    "ResNet12",
    "ResNet18",
    "flattening",
    "image_to_class",
    "linear_head",
    "nearest",
    "nearest_with_indices",
    "one_hot_support",
    "output_shape",
    "pooled_convolution",
    "pooled_patches",
    "ridge",
    "sampled",
    "support_labels",
    "to_descriptors",
    "unit_length",
]
