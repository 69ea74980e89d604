"""One small reader for each way that a data set lies on disk. Each returns None for a layout that is not its own."""

from pathlib import Path

from fsbench import progress
from fsbench.data.images import is_image
from fsbench.data.layouts import cars, csv_lists, cub, folders, parquet, pickled
from fsbench.data.samples import Sample
from fsbench.data.sources import Files
from fsbench.errors import some


def read_samples(files: Files, scratch: Path) -> list[Sample]:
    """`scratch` takes the images that must be copied out of a larger file."""
    samples = (
        csv_lists.read(files)
        or cub.read(files)
        or cars.read_original(files)
        or cars.read_devkit(files)
        or pickled.read_mini_imagenet(files, scratch)
        or pickled.read_cifar(files, scratch)
        or parquet.read(files, scratch)
        or folders.read(files)
    )
    used = {sample.name for sample in samples}
    if left := [name for name in files if name not in used and is_image(name)]:
        progress.say(f"Left out {len(left):,} images that the data set does not list: {some(left, 3)}")
    return cub.with_boxes(samples, files)
