"""DN4's and LibFewShot's layout: `images/` beside train.csv, val.csv and test.csv, which are the split."""

import csv
from collections.abc import Iterator
from io import StringIO
from unicodedata import normalize

from fsbench.data.layouts.common import SPLIT_NAMES, find, parent_of, parsing, require_listed
from fsbench.data.samples import Sample
from fsbench.data.sources import Files, clean_name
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
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UsageError(f"{table} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    for delimiter in ",;\t":
        reader = csv.reader(StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
        for row in reader:  # A title may stand above the header.
            if {"filename", "label"} <= set(header := _as_header(row)):
                yield from _body(table, header, ((reader.line_num, row) for row in reader))
                return
    raise UsageError(
        f"{table} has no header with the columns filename and label. Add one, or move the file if it is no split."
    )


def _as_header(row: list[str]) -> list[str]:
    return ["".join(filter(str.isalnum, cell.lower())) for cell in row]


def _body(table: str, header: list[str], rows: Iterator[tuple[int, list[str]]]) -> Iterator[tuple[str, str]]:
    if header.count("filename") + header.count("label") > 2:
        raise UsageError(f"{table} has two filename or two label columns. Keep one of each.")
    for line, row in rows:
        cells = [cell.strip() for cell in row]
        if not any(cells) or _as_header(row) == header:
            continue
        if any(cells[len(header) :]):
            raise UsageError(f"{table}, line {line} has more cells than the header. Put quotes round its label.")
        named = dict(zip(header, cells, strict=False))
        if not (named.get("filename") and named.get("label")):
            raise UsageError(f"{table}, line {line} lacks a filename or a label. Fill it in, or remove the line.")
        if len((named["filename"] + named["label"]).splitlines()) > 1:
            raise UsageError(f"{table} has a name that runs over several lines, to line {line}. Close its quote.")
        yield named["filename"], normalize("NFC", named["label"]).replace("\N{NO-BREAK SPACE}", " ")
