"""One small reader for each way that a data set lies on disk."""

from pathlib import Path

from fsbench.data.layouts import folders
from fsbench.data.samples import Sample
from fsbench.data.sources import Files


def read_samples(files: Files, scratch: Path) -> list[Sample]:
    return folders.read(files)
