"""Miniature copies of the known data sets, with the real classes and two images a class, in every layout."""

import json
import pickle
from io import BytesIO
from typing import NamedTuple

import numpy as np
import pyarrow
import pyarrow.parquet
from PIL import Image
from scipy.io import savemat

from fsbench.data.splits.known import KNOWN
from tests.helpers import encoded, noise, under

BOX = (2, 1, 10, 7)


class Item(NamedTuple):
    label: str
    number: int
    split: str
    half: str
    file: str
    image: Image.Image


def items(name, edition=-1):
    """An edition of CUB shows in the length of the last number in a file's name."""
    first = 1_000_000 if edition == 0 else 0
    return [
        Item(row["class"], c + 1, row["split"], half, f"Image_000{i}_{first + c}.png", noise([c, i], (32, 32)))
        for c, row in enumerate(KNOWN[name][edition].rows())
        for i, half in enumerate(["train", "test"])
    ]


def class_folders(items, spell=lambda label: label.replace("/", "-")):
    return {f"{spell(item.label)}/{item.file}": encoded(item.image) for item in items}


def split_folders(items):
    return {name: content for item in items for name, content in under(item.split, class_folders([item])).items()}


def halves(items):
    files = {name: content for item in items for name, content in under(item.half, class_folders([item])).items()}
    return under("car_data/car_data", files)


def csv_lists(items, spell=lambda item: item.label):
    files = {f"images/{item.file}": encoded(item.image) for item in items}
    for split in ("train", "val", "test"):
        files[f"{split}.csv"] = "filename,label\r\n" + "".join(
            f"{i.file},{spell(i)}\r\n" for i in items if i.split == split
        )
    return files


def numbered_lists(items):
    return csv_lists(items, spell=lambda item: item.number)


def translated_breeds(items):
    return under("Images", class_folders(items, spell=lambda label: label[:9] + "-cão"))


def cub_2011(items):
    images = class_folders(items)
    files = under("images", images) | under("segmentations", images)
    files["images.txt"] = "".join(f"{number} {name}\n" for number, name in enumerate(images))
    files["bounding_boxes.txt"] = "".join(f"{number} 2.0 1.0 8.0 6.0\n" for number in range(len(images)))
    return under("CUB_200_2011", files) | {"attributes.txt": "1 has_bill_shape"}


def _mat(**variables):
    savemat(buffer := BytesIO(), variables)
    return buffer.getvalue()


def _annotations(items, field, prefix=""):
    fields = [field, "bbox_x1", "bbox_y1", "bbox_x2", "bbox_y2", "class"]
    rows = [(prefix + item.file, *np.uint8([3, 2, 10, 7, item.number])) for item in items]
    return np.array(rows, [(name, object) for name in fields])


def _class_names(items):
    return np.array(list(dict.fromkeys(item.label for item in items)), object)


def cars_original(items):
    index = _mat(annotations=_annotations(items, "relative_im_path", "car_ims/"), class_names=_class_names(items))
    return {f"car_ims/{item.file}": encoded(item.image) for item in items} | {"cars_annos.mat": index}


def cars_devkit(items):
    files = {f"cars_{item.half}/{item.file}": encoded(item.image) for item in items}
    files["devkit/cars_meta.mat"] = _mat(class_names=_class_names(items))
    for half, name in [("train", "devkit/cars_train_annos.mat"), ("test", "cars_test_annos_withlabels.mat")]:
        files[name] = _mat(annotations=_annotations([item for item in items if item.half == half], "fname"))
    return under("stanford_cars", files)


def parquet(items):
    names = list(_class_names(items))[::-1]
    metadata = {"huggingface": json.dumps({"info": {"features": {"label": {"names": names, "_type": "ClassLabel"}}}})}
    files = {}
    for shard, half in [("train", "train"), ("test", "test"), ("gaussian_noise", "test")]:
        rows = [
            {"image": {"bytes": encoded(item.image), "path": None}, "label": names.index(item.label)}
            for item in items
            if item.half == half
        ]
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows, metadata=metadata), buffer := BytesIO())
        files[f"data/{shard}-00000-of-00001.parquet"] = buffer.getvalue()
    return files


def mini_pickles(items, protocol=2):
    files = {}
    for split, word in [("train", "train"), ("val", "validation"), ("test", "test")]:
        own = [item for item in items if item.split == split]
        rows = {item.label: [row for row, other in enumerate(own) if other.label == item.label] for item in own}
        content = {"image_data": np.stack([item.image for item in own]), "class_dict": rows}
        files[f"mini-imagenet-cache-{word}.pkl"] = pickle.dumps(content, protocol)
    return files


def cifar_pickles(items):
    files = {"meta": pickle.dumps({b"fine_label_names": [name.encode() for name in _class_names(items)]})}
    for half in ("train", "test"):
        own = [item for item in items if item.half == half]
        data = np.stack([np.asarray(item.image).transpose(2, 0, 1).ravel() for item in own])
        files[half] = pickle.dumps({b"data": data, b"fine_labels": [item.number - 1 for item in own]})
    return under("cifar-100-python", files)
