"""From any ordinary image file to the RGB pixels that the store holds."""

import struct
import warnings
from contextlib import suppress
from io import BytesIO

import numpy as np
from PIL import ExifTags, Image, PngImagePlugin, UnidentifiedImageError

from fsbench.data.samples import Box, Picture
from fsbench.errors import UsageError

MAX_PIXELS = 52_000_000
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "AVIF", "JPEG2000")
SUFFIXES = {
    "jpg",
    "jpeg",
    "jpe",
    "mpo",
    "pnm",
    "jfif",
    "png",
    "webp",
    "tif",
    "tiff",
    "bmp",
    "gif",
    "ppm",
    "pgm",
    "pbm",
    "avif",
    "jp2",
}
# Images too, though Pillow cannot read them: they must be named, not passed over.
SUFFIXES |= {"heic", "heif", "jxl", "dng", "cr2", "cr3", "nef", "arw", "raf", "orf", "dcm"}


TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
# Editors store megabytes of history in one chunk. Pillow's limit on all of a file's text still holds.
PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY


def is_image(name: str) -> bool:
    _, dot, suffix = name.rpartition(".")
    return bool(dot) and suffix.lower() in SUFFIXES


def open_image(content: bytes) -> Image.Image:
    """Read the header only. The content decides the format, not the name."""
    too_large = ValueError(f"more than the limit of {MAX_PIXELS:,} pixels")
    try:
        image = Image.open(BytesIO(content), formats=FORMATS)
    except UnidentifiedImageError:
        raise ValueError("not an image in a supported format" if content else "an empty file") from None
    except Image.DecompressionBombError:
        raise too_large from None
    if image.width * image.height > MAX_PIXELS:
        raise too_large
    return image


def decode(picture: Picture, size: int, box: Box | None = None) -> bytes:
    """size x size RGB pixels: cropped, turned upright, then resized straight with the bilinear filter, as DN4 does."""
    with warnings.catch_warnings(action="ignore"):  # Pillow warns of odd metadata, which changes no pixel.
        image = picture.image()
        image.load()
        if box:
            image = _crop(image, box)
        image = _upright(image)
        return _to_rgb(image).resize((size, size), Image.Resampling.BILINEAR).tobytes()


def unreadable(failures: list[str]) -> UsageError:
    head = f"{len(failures):,} of the images cannot be read. Mend or remove them, and try again:"
    return UsageError("\n  ".join([head, *failures]))


def _crop(image: Image.Image, box: Box) -> Image.Image:
    left, top, right, bottom = (round(edge) for edge in box)
    left, top, right, bottom = max(left, 0), max(top, 0), min(right, image.width), min(bottom, image.height)
    if left >= right or top >= bottom:
        raise ValueError(f"its box {box} lies outside its {image.width}x{image.height} pixels")
    return image.crop((left, top, right, bottom))


def _upright(image: Image.Image) -> Image.Image:
    """Not ImageOps.exif_transpose, which rewrites all the metadata and fails on any odd tag."""
    turn = None
    with suppress(SyntaxError, ValueError, struct.error):  # Viewers, too, show an image with broken metadata unturned.
        turn = TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    return image if turn is None else image.transpose(turn)


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Pillow would clip these at 255, and not scale them.
        values, white = np.asarray(image), 1 if image.mode == "F" else 65535
        if not (values.min() >= 0 and values.max() <= white):
            raise ValueError(f"its values lie outside 0 to {white}; save it with 8 or 16 bits")
        if image.mode != "F" and 0 < values.max() <= 255:
            raise ValueError("its 16-bit values stay below 256, so it would be black; save it with 8 bits")
        values = np.multiply(values, 255 / white, dtype=np.float32)
        image = Image.fromarray(values.round(out=values).astype(np.uint8))
    if image.has_transparency_data:  # What lies under a transparent pixel is arbitrary, and often black.
        layer = image if image.mode in ("RGBA", "LA") else image.convert("RGBA")
        image = Image.new("RGB", image.size, "white")
        image.paste(layer, mask=layer)
        if image.getextrema() == ((255, 255),) * 3 and len(set(layer.getchannel("A").getextrema())) > 1:
            raise ValueError("it is white on transparent, so it would be blank; give it a background")
    return image if image.mode == "RGB" else image.convert("RGB")
