"""Reading every record under some folders."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from fsbench.errors import UsageError, some
from fsbench.records.schema import Record
from fsbench.storage import DamagedError

NAMED_AT_MOST = 20


def read_records(places: Iterable[Path], may_be_empty: bool = False) -> list[Record]:
    """One damaged record stops the reading: without it, an older result or another best could show."""
    records, problems = [], []
    for place in places:
        files = list(_json_files(place)) if place.is_dir() else [place] * place.exists()
        if not files and not may_be_empty:
            lack = "holds no records" if place.exists() else "does not exist"
            raise UsageError(f"{place} {lack}. Give the folder that was `--out` of `fsbench run`.")
        for file in files:
            try:
                records.append(Record.read(file))
            except DamagedError as error:
                problems.append(f"{file} is damaged, or is no record ({error.reason}). Restore it, or move it away.")
            except (UsageError, OSError) as error:
                problems.append(str(error))
    if problems:
        raise UsageError(some(problems, NAMED_AT_MOST, separator="\n"))
    return records


def _json_files(folder: Path) -> Iterator[Path]:
    is_results_folder = (folder / "records").is_dir()  # Files beside `records` are the user's, such as `--json` output.
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):
            continue
        if path.is_dir():
            if not folder.resolve().is_relative_to(path.resolve()):  # A link back up would never end.
                yield from _json_files(path)
        elif path.suffix == ".json" and not is_results_folder:
            yield path
