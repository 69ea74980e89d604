"""DN4's and LibFewShot's layout: `images/` beside train.csv, val.csv and test.csv, which are the split."""

from collections.abc import Iterator
from unicodedata import normalize

from fsbench.data.layouts.common import SPLIT_NAMES, find, parent_of, parsing, require_listed
from fsbench.data.samples import Sample
from fsbench.data.sources import Files, clean_name
from fsbench.data.tables import read_table
from fsbench.errors import UsageError


def read(files: Files) -> list[Sample] | None:
    tables = {name: split for word, split in SPLIT_NAMES.items() if (name := find(files, f"{word}.csv"))}
    samples: dict[str, Sample] = {}
    for table, split in tables.items():
        root = parent_of(table)
        folders = [f"{root}images/", f"{root}Images/", root, f"{parent_of(root[:-1])}images/"]
        with parsing(table):
            rows = [(_locate(files, folders, file), label) for file, label in _rows(table, files[table].read())]
        if not rows:
            raise UsageError(f"{table} lists no images. Fill it, or remove it.")
        if not any(name in files for name, _ in rows):
            raise UsageError(f"No file of {table} is there, such as {rows[0][0]}. Give names relative to images/.")
        require_listed(files, (name for name, _ in rows), table)
        for name, label in rows:
            first = samples.setdefault(name, Sample(name, label, files[name], split))
            if (first.label, first.split) != (label, split):
                raise UsageError(
                    f"{name} is listed as '{first.label}' in {first.split} and as '{label}' in {split}. "
                    "Keep each image in one class, and each class in one split."
                )
    return list(samples.values()) or None


def _locate(files: Files, folders: list[str], written: str) -> str:
    names = [folder + clean_name(written.replace("\\", "/")) for folder in folders]
    return next((name for name in names if name in files), names[0])


def _rows(table: str, content: bytes) -> Iterator[tuple[str, str]]:
    for _, row in read_table(
        table, content, ("filename", "label"), mend="Add one, or move the file if it is no split."
    ):
        yield row["filename"], normalize("NFC", row["label"]).replace("\N{NO-BREAK SPACE}", " ")
