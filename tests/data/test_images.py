import struct
import zlib
from io import BytesIO

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps
from PIL.PngImagePlugin import PngInfo

from fsbench import UsageError
from tests.helpers import added, class_files, encoded, noise

COLOUR = noise(0, (20, 14))
GREY = COLOUR.convert("L")
PALETTE = COLOUR.quantize(16)
DEEP = Image.fromarray(np.asarray(GREY).astype(np.uint16) * 257)


def stored(name, content):
    data = added({f"a/{name}": content, "b/other.png": encoded(GREY)})
    return data.images(np.array(data.members("test")["a"]))[0].astype(int)


def long_history():
    info = PngInfo()
    info.add_text("history", "x" * 2_000_000, zip=True)
    return info


def turned(format, **options):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return encoded(COLOUR.transpose(Image.Transpose.ROTATE_90), format, exif=exif, **options)


@pytest.mark.parametrize(
    ("name", "content", "expected", "tolerance"),
    [
        ("grey.png", encoded(GREY), GREY, 0),
        ("grey-alpha.png", encoded(GREY.convert("LA")), GREY, 0),
        ("bits.png", encoded(GREY.convert("1")), GREY.convert("1"), 0),
        ("palette.gif", encoded(PALETTE, "GIF"), PALETTE, 0),
        ("palette.png", encoded(PALETTE), PALETTE, 0),
        ("opaque.png", encoded(COLOUR.convert("RGBA")), COLOUR, 0),
        ("cmyk.tif", encoded(COLOUR.convert("CMYK"), "TIFF"), COLOUR, 0),
        ("cmyk.jpg", encoded(COLOUR.convert("CMYK"), "JPEG", quality=100), COLOUR, 3),
        ("deep.png", encoded(DEEP), GREY, 0),
        ("deep.tiff", encoded(DEEP, "TIFF"), GREY, 0),
        ("deep.pgm", encoded(DEEP, "PPM"), GREY, 0),
        ("float.tiff", encoded(Image.fromarray(np.float32(GREY) / 255), "TIFF"), GREY, 0),
        ("turned.jpg", turned("JPEG", quality=100, subsampling=0), COLOUR, 3),
        ("turned.png", turned("PNG"), COLOUR, 0),
        ("turned.tiff", turned("TIFF"), COLOUR, 0),
        ("turned.webp", turned("WEBP", lossless=True), COLOUR, 0),
        ("broken-exif.png", encoded(COLOUR, exif=b"Exif\0\0nonsense"), COLOUR, 0),
        ("long-history.png", encoded(COLOUR, pnginfo=long_history()), COLOUR, 0),
        ("really-a-png.jpg", encoded(COLOUR), COLOUR, 0),
        ("UPPER CASE.PNG", encoded(COLOUR), COLOUR, 0),
        ("鳥 ü.v2.Bmp", encoded(COLOUR, "BMP"), COLOUR, 0),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_ordinary_file_gives_its_pixels(name, content, expected, tolerance):
    resized = np.asarray(expected.convert("RGB").resize((12, 12), Image.Resampling.BILINEAR))
    assert np.abs(stored(name, content) - resized).max() <= tolerance


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_exif_orientation(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    content = encoded(COLOUR, exif=exif)
    upright = ImageOps.exif_transpose(Image.open(BytesIO(content)))
    assert np.array_equal(stored("turned.png", content), upright.resize((12, 12), Image.Resampling.BILINEAR))


def test_a_drawing_on_a_transparent_ground_stays_visible():
    drawing = Image.new("RGBA", (12, 12))
    drawing.putpixel((3, 3), (0, 0, 0, 255))
    pixels = stored("drawing.png", encoded(drawing))
    assert (pixels[3, 3].tolist(), pixels[0, 0].tolist()) == ([0] * 3, [255] * 3)


def claiming(side):
    """A PNG whose header claims a size, with no pixels behind it: only a check before decoding can name the limit."""
    content = encoded(GREY)
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    return content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]


def test_every_unreadable_image_is_named_in_one_error():
    bad = {
        "c00/empty.jpg": (b"", "an empty file"),
        "c01/page.png": (b"<html>", "not an image"),
        "c05/cut.jpg": (encoded(noise(0, (99, 99)), "JPEG")[:-900], "image file is truncated"),
        "c07/large.png": (claiming(9_000), "more than the limit of 52,000,000 pixels"),
        "c07/vast.png": (claiming(100_000), "more than the limit of 52,000,000 pixels"),
        "c09/range.tif": (encoded(Image.fromarray(np.float32(GREY)), "TIFF"), "its values lie outside 0 to 1"),
        "c09/dark.tif": (encoded(GREY.convert("I"), "TIFF"), "its 16-bit values stay below 256"),
        "c10/blank.png": (encoded(Image.merge("LA", [GREY.point(lambda _: 255), GREY])), "it is white on transparent"),
        "c11/phone.HEIC": (b"\0\0\0\x18ftypheic", "not an image"),
    }
    with pytest.raises(UsageError, match="9 of the images") as error:
        added(class_files(images=30) | {name: content for name, (content, _) in bad.items()})
    assert [name for name, (_, reason) in bad.items() if f"{name}: {reason}" not in str(error.value)] == []
