"""Which data a figure was measured on. A name alone is not enough to compare two."""

from typing import Literal

from fsbench.storage import Model

Split = Literal["train", "val", "test"]
SPLITS: tuple[Split, ...] = ("train", "val", "test")
SPLIT_WORDS = {"train": "training", "val": "validation", "test": "test"}


class Identity(Model):
    """Equal for the same images and classes, whatever their layout, file names or place."""

    name: str
    edition: str | None
    split: str
    """A digest of which class is in which split."""
    crop: bool
    image_size: int
    pixels: str
    """A digest of each class's decoded images."""


class DataInfo(Model):
    """An identity, and what a reader should be told with it."""

    identity: Identity
    split_rule: str
    images: int
    synthetic: bool
    shortfall: str | None
    note: str | None

    @property
    def title(self) -> str:
        tags = [self.identity.edition, "synthetic" * self.synthetic, self.shortfall and "incomplete"]
        return self.identity.name + (f" ({', '.join(filter(None, tags))})" if any(tags) else "")

    def describe(self) -> str:
        identity, size = self.identity, self.identity.image_size
        parts = [
            f"{self.images:,} images at {size}x{size}",
            "cropped to their boxes" * identity.crop,
            f"pixels {identity.pixels[:8]}",
            f"split {identity.split[:8]} ({self.split_rule})",
        ]
        remarks = "".join(f"; {remark}" for remark in (self.shortfall, self.note) if remark)
        return f"{self.title}: {', '.join(filter(None, parts))}{remarks}"
