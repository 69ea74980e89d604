"""What several readers need."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from fsbench import progress
from fsbench.data.identity import Split
from fsbench.data.samples import Sample
from fsbench.data.sources import Files
from fsbench.errors import UsageError, some

SPLIT_NAMES: dict[str, Split] = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}


def find(files: Files, file_name: str) -> str | None:
    """The one file of that name, at any depth and in any case."""
    found = [name for name in files if name.rpartition("/")[2].lower() == file_name]
    if len(found) > 1:
        raise UsageError(f"There are several {file_name}: {some(found)}. Give the folder of one data set.")
    return found[0] if found else None


def parent_of(name: str) -> str:
    """With its closing slash, or empty at the top."""
    return name[: name.rfind("/") + 1]


def require_listed(files: Files, names: Iterable[str], index: str) -> None:
    if missing := [name for name in names if name not in files]:
        raise UsageError(
            f"This copy is incomplete: it lacks {len(missing):,} of the images in {index}: {some(missing, 10)}. "
            "Restore them."
        )


@contextmanager
def parsing(name: str) -> Iterator[None]:
    """Name the file whose content is not what its layout promises."""
    try:
        yield
    except UsageError:
        raise
    except Exception as error:  # Each parser has its own ways to fail.
        raise UsageError(
            f"{name} is damaged, or is not what its name says ({type(error).__name__}: {error})."
        ) from error


def merge_image_splits(samples: list[Sample]) -> list[Sample]:
    """Drop splits that divide images, not classes. Any lesser overlap is a leak, which is refused later."""
    training, tested, validating = (
        {s.label for s in samples if s.split == split} for split in ("train", "test", "val")
    )
    held_out = tested or validating
    shared = len(training & held_out)
    if shared > len(training) / 2 and shared >= 0.9 * len(held_out):
        progress.say("The splits hold the same classes, so they are merged, and the classes are split instead.")
        return [sample._replace(split=None) for sample in samples]
    return samples
