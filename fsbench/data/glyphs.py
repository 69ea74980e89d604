"""`glyphs`: a synthetic data set that needs no download. Each class is a character, in Matplotlib's fonts."""

import colorsys
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont
lazy import matplotlib
lazy from matplotlib.ft2font import FT2Font

from fsbench.data.samples import Collection, Sample
from fsbench.data.splits.own import seeded_split

NAME = "glyphs"
VERSION = "1"
"""Raise this when the drawing changes, so that stored copies are drawn again."""

# No two are look-alikes or mirror images, since training may flip.
CHARACTERS = (
    "ABCDEFGHJKLMNOPQRSTUVWXYZabefghijkmnrty23456789"
    "ΔΘΛΞΠΣΦΨΩαβδζηλμξπσφωБДЖЙЛЦЧШЪЫЭЮЂЉЊЋÆÐØÞðæÇÑŁŒħÅÜƏ"
    "!#$%&*+<=?@[{~£¥§©«±¶¼÷€†‡‰™¤∀∞∫√≈≠≤∇⊂⊕⊗⊥∠∴≡→↑↓↔↕⇒♠♣♥♦★♪♀♂■"
)
FONTS = [
    *(f"DejaVu{family}{weight}" for family in ("Sans", "SansMono", "Serif") for weight in ("", "-Bold")),
    *("DejaVuSans-Oblique", "DejaVuSerif-Italic", "STIXGeneral", "STIXGeneralBol", "STIXGeneralItalic"),
]
IMAGES_PER_CLASS = 40
CANVAS = 112


class Glyph(NamedTuple):
    character: str
    number: int
    fonts: tuple[str, ...]

    def image(self) -> Image.Image:
        rng = np.random.default_rng([ord(self.character), self.number])
        paper, ink = rng.permutation([rng.uniform(0.1, 0.4), rng.uniform(0.6, 0.9)])
        image = Image.new("RGB", (CANVAS, CANVAS), _colour(rng, paper))
        draw = ImageDraw.Draw(image)
        for _ in range(rng.integers(3, 8)):
            corners = np.sort(rng.integers(-10, CANVAS + 10, (2, 2)), axis=0).flatten().tolist()
            colour, width = _colour(rng, paper + rng.uniform(-0.2, 0.2)), int(rng.integers(1, 4))
            if rng.random() < 0.5:
                draw.ellipse(corners, outline=colour, width=width)
            else:
                draw.line(rng.integers(0, CANVAS, 4).tolist(), fill=colour, width=width)
        shape = _outline(self.character, self.fonts[rng.integers(len(self.fonts))])
        image.paste(_colour(rng, ink), mask=_distort(shape, rng))
        return image


def collect() -> Collection:
    paths = list(map(font_path, FONTS))
    covered = {path: FT2Font(path).get_charmap() for path in paths}
    samples = []
    for character in CHARACTERS:
        label, fonts = f"U+{ord(character):04X}", tuple(path for path in paths if ord(character) in covered[path])
        samples += [Sample(f"{label}/{i}", label, Glyph(character, i, fonts)) for i in range(IMAGES_PER_CLASS)]
    splits, rule = seeded_split({sample.label for sample in samples})
    return Collection(NAME, samples, splits, rule, synthetic=True)


def font_path(name: str) -> str:
    return str(Path(matplotlib.get_data_path(), "fonts", "ttf", f"{name}.ttf"))


def _colour(rng: np.random.Generator, lightness: float) -> tuple[int, ...]:
    rgb = colorsys.hls_to_rgb(rng.random(), min(max(lightness, 0), 1), rng.uniform(0.1, 0.8))
    return tuple(round(255 * part) for part in rgb)


@cache
def _outline(character: str, font: str) -> Image.Image:
    mask = Image.new("L", (3 * CANVAS, 3 * CANVAS))
    ImageDraw.Draw(mask).text((CANVAS, CANVAS), character, 255, ImageFont.truetype(font, CANVAS * 3 // 4))
    return mask.crop(mask.getbbox())


def _distort(shape: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Turn, shear, stretch and move the shape on the canvas."""
    angle, scale = rng.uniform(-0.3, 0.3), max(shape.size) / (CANVAS * rng.uniform(0.5, 0.8))
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    to_shape = scale * turn @ (np.eye(2) + rng.uniform(-0.15, 0.15, (2, 2)))
    shift = np.array(shape.size) / 2 - to_shape @ (CANVAS * rng.uniform(0.42, 0.58, 2))
    coefficients = np.column_stack([to_shape, shift]).flatten().tolist()
    return shape.transform((CANVAS, CANVAS), Image.Transform.AFFINE, coefficients, Image.Resampling.BILINEAR)
