"""CUB-200-2011: class folders in `images/`, listed by images.txt, with boxes in bounding_boxes.txt."""

from posixpath import basename

from fsbench.data.layouts.common import find, parent_of, parsing, require_listed
from fsbench.data.samples import Box, Sample
from fsbench.data.sources import Files


def read(files: Files) -> list[Sample] | None:
    index = find(files, "images.txt")
    if not (index and find(files, "bounding_boxes.txt")):
        return None
    names = [f"{parent_of(index)}images/{path}" for path in _by_number(files, index).values()]
    require_listed(files, names, index)
    return [Sample(name, name.split("/")[-2], files[name]) for name in names]


def with_boxes(samples: list[Sample], files: Files) -> list[Sample]:
    """By file name, so that the boxes also serve where CSV lists give the split."""
    if not ((box_file := find(files, "bounding_boxes.txt")) and (index := find(files, "images.txt"))):
        return samples
    paths = _by_number(files, index)
    with parsing(box_file):
        boxes = {basename(paths[number]): _box(text) for number, text in _by_number(files, box_file).items()}
    return [sample._replace(box=boxes.get(basename(sample.name))) for sample in samples]


def _by_number(files: Files, name: str) -> dict[str, str]:
    with parsing(name):
        lines = files[name].read().decode("utf-8-sig").splitlines()
        return dict(line.strip().split(maxsplit=1) for line in lines if line.strip())


def _box(text: str) -> Box:
    x, y, width, height = map(float, text.split())
    return x, y, x + width, y + height
