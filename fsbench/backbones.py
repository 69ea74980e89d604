"""Backbones by name: the built-in ones, and those that users register."""

import inspect
import re
import sys
from collections.abc import Callable
from functools import partial
from typing import Literal, NamedTuple

from torch import nn

from fsbench.errors import UsageError, unknown
from fsbench.nn import Conv4, ResNet12, ResNet18
from fsbench.options import shortest_backbone_name
from fsbench.provenance import Registration

Grain = Literal["image", "coarse", "local"]
"""What a method wants of its backbone: a description of the whole image, a coarse map, or many local descriptors."""

WIDEST = 2048


class Backbone(NamedTuple):
    name: str
    factory: Callable[..., nn.Module]
    registration: Registration | None = None
    """None for a built-in one."""

    def build(self, grain: Grain) -> nn.Module:
        return self.factory(grain=grain) if "grain" in inspect.signature(self.factory).parameters else self.factory()


def _conv4(grain: Grain, widths: list[int]) -> nn.Module:
    return Conv4(pools=2 if grain == "local" else 4, widths=widths)


def _resnet12(grain: Grain) -> nn.Module:
    return _averaged(ResNet12(pools=3 if grain == "local" else 4), grain)


def _resnet18(grain: Grain) -> nn.Module:
    return _averaged(ResNet18(strides=1 if grain == "local" else 3), grain)


def _averaged(network: nn.Sequential, grain: Grain) -> nn.Module:
    return network.append(nn.AdaptiveAvgPool2d(1)) if grain == "image" else network


_backbones = {name: Backbone(name, factory) for name, factory in {"resnet12": _resnet12, "resnet18": _resnet18}.items()}


def register_backbone[Factory: Callable[..., nn.Module]](name: str) -> Callable[[Factory], Factory]:
    """Decorator: make a module's class, or a function that builds one, available as `METHOD:backbone=name`.

    The module maps images [n, 3, h, w] to maps [n, c, h', w']. A factory that takes an argument `grain` is given one.
    """
    Registration.check_name(name, "register_backbone")

    def add(factory: Factory) -> Factory:
        registration, earlier = Registration.of(sys._getframe(1)), _backbones.get(name)
        if name.startswith("conv4") or (earlier and not registration.repeats(earlier.registration)):
            raise UsageError(f"The backbone's name '{name}' is taken. Choose another.")
        _backbones[name] = Backbone(name, factory, registration)
        return factory

    return add


def backbone_names() -> list[str]:
    return ["conv4", *_backbones]


def find_backbone(name: str) -> Backbone:
    """Under its shortest name, so that conv4-64 and conv4 are one backbone."""
    if name in _backbones:
        return _backbones[name]
    if not name.startswith("conv4"):
        raise UsageError(f"{unknown('backbone', name, backbone_names())} A backbone of your own needs --plugin FILE.")
    fits = re.fullmatch(r"conv4((-[1-9][0-9]{0,3}){4}|-[1-9][0-9]{0,3})?", name)
    widths = [int(width) for width in name.split("-")[1:]] if fits else [0]
    if not all(1 <= width <= WIDEST for width in widths):
        raise UsageError(f"Cannot read '{name}'. Write conv4-32 or conv4-96-192-384-512, with widths of 1 to {WIDEST}.")
    widths = widths if len(widths) == 4 else (widths or [Conv4.width]) * 4
    return Backbone(shortest_backbone_name(name), partial(_conv4, widths=widths))
