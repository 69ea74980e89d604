"""The plain baseline: DN4 written in the obvious way. The oracle for values and gradients, and the benchmarks' mark."""

import torch.nn.functional as F
from torch import nn


def conv4(pools=2):
    layers = []
    for block in range(4):
        layers += [nn.Conv2d(64 if block else 3, 64, 3, padding=1, bias=False), nn.BatchNorm2d(64)]
        layers += [nn.LeakyReLU(0.2, inplace=True)] + [nn.MaxPool2d(2)] * (block < pools)
    return nn.Sequential(*layers)


def copy_of(backbone, pools=2):
    plain = conv4(pools).to(next(backbone.parameters()).dtype)
    plain.load_state_dict(dict(zip(plain.state_dict(), backbone.state_dict().values(), strict=True)))
    return plain


def descriptors(maps):
    return F.normalize(maps.flatten(2).mT, dim=2)


def nearest(query, support, k):
    """query [n, m, d], support [classes, s, d] -> [n, m, classes, k], through the whole similarity tensor."""
    return (query[:, None] @ support.mT).topk(k, dim=3).values.transpose(1, 2)


def dn4_scores(backbone, images, way, shot, k):
    """images: all support images by class, then the queries."""
    features = descriptors(backbone(images))
    support, query = features[: way * shot].reshape(way, -1, features.shape[2]), features[way * shot :]
    return nearest(query, support, k).sum((1, 3))
