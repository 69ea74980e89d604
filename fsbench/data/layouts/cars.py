"""Stanford Cars with its MATLAB annotations: the original `car_ims/`, or torchvision's two folders and devkit.

Their train and test halves divide images, not classes, so both are merged.
"""

from io import BytesIO
from typing import Any

lazy from scipy.io import loadmat

from fsbench.data.layouts.common import find, parsing, require_listed
from fsbench.data.samples import Sample
from fsbench.data.sources import Files
from fsbench.errors import UsageError


def read_original(files: Files) -> list[Sample] | None:
    index = find(files, "cars_annos.mat")
    if not (index and any("car_ims/" in name for name in files)):
        return None
    return _annotated(files, index, _load(files, index, "class_names"), "relative_im_path", folder="")


def read_devkit(files: Files) -> list[Sample] | None:
    meta = find(files, "cars_meta.mat")
    if not (meta and any("cars_train/" in name or "cars_test/" in name for name in files)):
        return None
    class_names, samples = _load(files, meta, "class_names"), []
    for folder, file in [("cars_train/", "cars_train_annos.mat"), ("cars_test/", "cars_test_annos_withlabels.mat")]:
        if not (index := find(files, file)):
            raise UsageError(f"This copy is incomplete: it lacks {file}, which labels the images in {folder}. Add it.")
        samples += _annotated(files, index, class_names, "fname", folder)
    return samples


def _annotated(files: Files, index: str, class_names: Any, path_field: str, folder: str) -> list[Sample]:
    by_ending = {"/".join(name.split("/")[-2:]): name for name in files}
    rows, labels = _load(files, index, "annotations"), dict(enumerate(class_names, start=1))
    with parsing(index):
        names = [by_ending.get(folder + row[path_field], folder + row[path_field]) for row in rows]
        require_listed(files, names, index)
        samples = []
        for name, row in zip(names, rows, strict=True):
            left, top, right, bottom = (int(row[f"bbox_{edge}"]) for edge in ("x1", "y1", "x2", "y2"))
            box = left - 1, top - 1, right, bottom  # MATLAB counts from 1, and includes both ends.
            samples.append(Sample(name, str(labels[int(row["class"])]), files[name], box=box))
    return samples


def _load(files: Files, name: str, variable: str) -> Any:
    with parsing(name):
        return loadmat(BytesIO(files[name].read()), squeeze_me=True)[variable]
