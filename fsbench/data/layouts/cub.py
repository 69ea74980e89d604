"""CUB-200-2011: class folders in `images/`, listed by images.txt, with boxes in bounding_boxes.txt."""

from fsbench.data.layouts.common import find, folder_of, parsing, require_listed
from fsbench.data.samples import Box, Sample
from fsbench.data.sources import Files


def read(files: Files) -> list[Sample] | None:
    index, box_file = find(files, "images.txt"), find(files, "bounding_boxes.txt")
    if not (index and box_file):
        return None
    with parsing(index):
        names = {number: f"{folder_of(index)}images/{path}" for number, path in _lines(files[index].read())}
    require_listed(files, names.values(), index)
    with parsing(box_file):
        boxes = {number: _box(text) for number, text in _lines(files[box_file].read())}
    return [Sample(name, name.split("/")[-2], files[name], box=boxes.get(number)) for number, name in names.items()]


def _lines(content: bytes) -> list[list[str]]:
    return [line.strip().split(maxsplit=1) for line in content.decode("utf-8-sig").splitlines() if line.strip()]


def _box(text: str) -> Box:
    x, y, width, height = map(float, text.split())
    return x, y, x + width, y + height
