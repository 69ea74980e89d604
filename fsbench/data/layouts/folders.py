"""`<class>/image`, or `{train,val,test}/<class>/image`, at any depth."""

import posixpath
from collections import Counter, defaultdict

from fsbench.data.identity import Split
from fsbench.data.images import is_image
from fsbench.data.samples import Sample
from fsbench.data.sources import Files
from fsbench.errors import UsageError, some

SPLIT_NAMES: dict[str, Split] = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}


def read(files: Files) -> list[Sample]:
    names = [name for name in files if is_image(name)]
    if not names:
        raise UsageError("There are no images in it. Give a folder or an archive that holds one folder for each class.")
    root = posixpath.commonpath({posixpath.dirname(name) for name in names})
    paths = {name: name.removeprefix(root).lstrip("/").split("/") for name in names}
    tops = {parts[0] for parts in paths.values() if len(parts) > 2}
    # A class may be called "train" or "test": a split's folder holds folders.
    in_splits = any(top.lower() in SPLIT_NAMES for top in tops)
    if loose := [name for name, parts in paths.items() if len(parts) < 2 + in_splits]:
        raise UsageError(f"These images are in no class's folder: {some(loose)}. Give each class a folder of its own.")
    if in_splits and (others := sorted(top for top in tops if top.lower() not in SPLIT_NAMES)):
        raise UsageError(
            f"Beside the split folders lie others: {some(others)}. Move them, or name them train, val or test."
        )

    only_split = SPLIT_NAMES.get(posixpath.basename(root).lower())
    samples = [
        Sample(name, parts[in_splits], files[name], SPLIT_NAMES[parts[0].lower()] if in_splits else only_split)
        for name, parts in paths.items()
    ]
    _refuse_groups_of_classes([parts[in_splits:] for parts in paths.values()])
    return [sample._replace(split=None) for sample in samples] if _splits_divide_images(samples) else samples


def _refuse_groups_of_classes(paths: list[list[str]]) -> None:
    """A class may have subfolders. Where no image lies directly in one, though, the subfolders may be the classes."""
    if all(len(parts) > 2 for parts in paths):
        inside = defaultdict(set)
        for parts in paths:
            inside[parts[0]].add(parts[1])
        if groups := [top for top, folders in inside.items() if len(folders) > 1]:
            raise UsageError(
                f"Cannot tell whether the classes are {some(groups)}, or the folders inside them. "
                "Give the folder that holds the class folders, with the images directly in those."
            )


def _splits_divide_images(samples: list[Sample]) -> bool:
    """Whether most held-out classes are in another split too. A few such classes are a leak, and refused later."""
    pairs = {(sample.label, sample.split) for sample in samples if sample.split}
    appearances = Counter(label for label, _ in pairs)
    held_out = {label for label, split in pairs if split == "test"} or {c for c, split in pairs if split == "val"}
    return 2 * sum(appearances[label] > 1 for label in held_out) > len(held_out)
