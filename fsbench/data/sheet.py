"""A contact sheet: what the prepared images look like, for a few classes of each split."""

from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from fsbench.data.glyphs import font_path
from fsbench.data.identity import SPLITS
from fsbench.data.store import Dataset
from fsbench.storage import write_whole

CLASSES_PER_SPLIT, IMAGES_PER_CLASS, CELL, GAP, LINE = 4, 10, 84, 4, 22


def write_contact_sheet(data: Dataset, path: Path) -> None:
    rows = []
    for split in SPLITS:
        classes = list(data.members(split).items())
        spread = classes[:: max(1, len(classes) // CLASSES_PER_SPLIT)][:CLASSES_PER_SPLIT]
        rows += [(f"{split}: {name} ({len(numbers)} images)", numbers) for name, numbers in spread]
    sheet = Image.new("RGB", (GAP + IMAGES_PER_CLASS * (CELL + GAP), LINE + len(rows) * (LINE + CELL + GAP)), "white")
    draw, font = ImageDraw.Draw(sheet), ImageFont.truetype(font_path("DejaVuSans"), 13)
    draw.text((GAP, GAP), data.info.title, "black", ImageFont.truetype(font_path("DejaVuSans-Bold"), 14))
    for row, (label, numbers) in enumerate(rows):
        top = LINE + row * (LINE + CELL + GAP)
        draw.text((GAP, top + GAP), label, "black", font)
        for column, pixels in enumerate(data.images(np.array(numbers[:IMAGES_PER_CLASS]))):
            sheet.paste(Image.fromarray(pixels).resize((CELL, CELL)), (GAP + column * (CELL + GAP), top + LINE))
    sheet.save(content := BytesIO(), "PNG")
    write_whole(path, content.getvalue())
