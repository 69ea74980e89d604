"""Parquet files with `image` and `label` columns, as Hugging Face stores them."""

import json
import re
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

lazy import pyarrow
lazy from pyarrow.parquet import ParquetFile

from fsbench import progress
from fsbench.data.blobs import Blob, Spool
from fsbench.data.identity import Split
from fsbench.data.layouts.common import SPLIT_NAMES, merge_image_splits, parsing
from fsbench.data.samples import Sample
from fsbench.data.sources import Files
from fsbench.errors import UsageError, some


def require_pyarrow() -> None:
    if not find_spec("pyarrow"):
        raise UsageError("This data set comes as Parquet files, which need PyArrow: pip install pyarrow")


def read(files: Files, scratch: Path) -> list[Sample] | None:
    splits = {name: _split_of(name) for name in files if name.lower().endswith(".parquet")}
    if not splits:
        return None
    require_pyarrow()
    if any(splits.values()) and (others := [name for name, split in splits.items() if not split]):
        # Beside Cars' train and test lie corrupted copies of the same images.
        progress.say(f"Left out {len(others)} Parquet files of no train, val or test split: {some(others, 3)}")
        splits = {name: split for name, split in splits.items() if split}
    samples = []
    with Spool(scratch / "parquet") as spool:
        for name, split in splits.items():
            with parsing(name):
                for row, (content, label) in enumerate(_rows(files[name])):
                    samples.append(Sample(f"{name}#{row}", label, spool.add([content]), split))
    return merge_image_splits(samples)


def _split_of(name: str) -> Split | None:
    """From data/train-00000-of-00002.parquet, birds_train.parquet, or train/part-0.parquet."""
    *folders, file = name.lower().split("/")
    words = re.findall(r"[a-z]+", re.sub(r"(-\d+-of-\d+.*)?\.parquet$", "", file))
    return SPLIT_NAMES.get("".join(words[-1:])) or SPLIT_NAMES.get("".join(folders[-1:]))


def _rows(blob: Blob) -> Iterator[tuple[bytes, str]]:
    with pyarrow.memory_map(blob.path) as mapped:
        mapped.seek(blob.offset)
        table = ParquetFile(pyarrow.BufferReader(mapped.read_buffer(blob.size)))
        if not {"image", "label"} <= set(table.schema_arrow.names):
            raise ValueError(f"its columns are {some(table.schema_arrow.names)}, not image and label")
        described = json.loads((table.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
        names = dict(enumerate(described.get("info", {}).get("features", {}).get("label", {}).get("names", [])))
        for batch in table.iter_batches(batch_size=64, columns=["image", "label"]):
            for image, label in zip(batch["image"].to_pylist(), batch["label"].to_pylist(), strict=True):
                if label in (None, -1) or (names and label not in names):
                    raise ValueError(f"a row has the label {label}, which names no class")
                yield (image["bytes"] if isinstance(image, dict) else image) or b"", str(names.get(label, label))
