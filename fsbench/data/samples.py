"""What every layout yields: an image, its class, and perhaps a split and a box."""

from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from PIL import Image

from fsbench.data.identity import Split

Box = tuple[float, float, float, float]
"""Left, top, right and bottom, in the stored pixels."""


class Picture(Protocol):
    """A small handle that another process can turn into an image."""

    def image(self) -> Image.Image: ...


class Sample(NamedTuple):
    name: str
    label: str
    picture: Picture
    split: Split | None = None
    box: Box | None = None


@dataclass(frozen=True)
class Collection:
    """A whole data set before decoding, with one split for each class."""

    name: str
    samples: list[Sample]
    splits: dict[str, Split] = field(repr=False)
    split_rule: str
    edition: str | None = None
    shortfall: str | None = None
    synthetic: bool = False
