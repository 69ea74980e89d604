"""`<class>/image`, or `{train,val,test}/<class>/image`, at any depth."""

import posixpath
from collections import defaultdict

from fsbench import progress
from fsbench.data.images import is_image
from fsbench.data.layouts.common import SPLIT_NAMES, merge_image_splits
from fsbench.data.samples import Sample
from fsbench.data.sources import Files
from fsbench.errors import UsageError, some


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
    below_root = (name for name in files if name.startswith(root) and "/" in name.removeprefix(root).lstrip("/"))
    if left := [name for name in below_root if not is_image(name)]:
        places = list(dict.fromkeys(map(posixpath.dirname, left)))
        progress.say(f"Left out {len(left):,} files that are not named as images, such as {left[0]}, in {some(places)}")
    return merge_image_splits(samples)


def _refuse_groups_of_classes(paths: list[list[str]]) -> None:
    """A class may have subfolders. Where nearly all images lie in those, though, they may be the classes."""
    nested = [parts for parts in paths if len(parts) > 2]
    if len(nested) > 0.9 * len(paths):
        inside = defaultdict(set)
        for parts in nested:
            inside[parts[0]].add(parts[1])
        if groups := [top for top, folders in inside.items() if len(folders) > 1]:
            raise UsageError(
                f"Cannot tell whether the classes are {some(groups)}, or the folders inside them. "
                "Give the folder that holds the class folders, with the images directly in those."
            )
