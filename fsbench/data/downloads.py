"""Where the known data sets can be downloaded, and how a download is verified.

The addresses and checksums are as other projects' loaders record them: see docs/data.md.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from filelock import FileLock
lazy import pooch

from fsbench import progress
from fsbench.data import store
from fsbench.data.blobs import Blob, Spool
from fsbench.data.layouts.common import parsing
from fsbench.data.layouts.parquet import require_pyarrow
from fsbench.data.pickles import read_pickle
from fsbench.errors import UsageError


class Remote(NamedTuple):
    urls: tuple[str, ...]
    size: int
    checksum: str | None
    """None for a pickle with no known checksum: it must then parse to its end."""

    @property
    def name(self) -> str:
        return self.urls[0].rpartition("/")[2]


@dataclass(frozen=True)
class Download:
    title: str
    terms: str
    files: tuple[Remote, ...]
    has_boxes: bool = False
    only_on_request: bool = False

    @property
    def summary(self) -> str:
        return f"{self.title}, {sum(file.size for file in self.files) / 1e6:,.0f} MB"


def _cars(shard: str, size: int, sha256: str) -> Remote:
    revision = "https://huggingface.co/datasets/tanganke/stanford_cars/resolve/9abf6cf7d6dfa7b95152a0d6e791ea9435b47a40"
    return Remote((f"{revision}/data/{shard}-of-00002.parquet",), size, f"sha256:{sha256}")


def _mini_imagenet(split: str, images: int) -> Remote:
    url = f"https://zenodo.org/record/7978538/files/mini-imagenet-cache-{split}.pkl"
    return Remote((url,), images * 30_000, None)  # An estimate of the size.


RESEARCH_ONLY = "for non-commercial research and education only"
DOWNLOADS = {
    "cub": Download(
        "CUB-200-2011 (Wah et al., 2011)",
        f"Its images belong to their photographers, and are {RESEARCH_ONLY}.",
        (
            Remote(
                (
                    "https://data.caltech.edu/records/65de6-vp158/files/CUB_200_2011.tgz",
                    "https://zenodo.org/record/8000562/files/CUB_200_2011.tgz",
                ),
                1_150_585_339,
                "md5:97eceeb196236b17998738112f37df78",
            ),
        ),
        has_boxes=True,
    ),
    "dogs": Download(
        "Stanford Dogs (Khosla et al., 2011)",
        f"Its images come from ImageNet, and are {RESEARCH_ONLY}.",
        (
            Remote(
                ("http://vision.stanford.edu/aditya86/ImageNetDogs/images.tar",),
                793_579_520,
                "sha256:a443fc2f9a851aa1a7b8e4fa4af94b8459fce2c9f5a2f4dd4669cf9673a4ec58",
            ),
        ),
    ),
    "cars": Download(
        "Stanford Cars (Krause et al., 2013), as tanganke/stanford_cars on Hugging Face",
        f"Its images are {RESEARCH_ONLY}.",
        (
            _cars("train-00000", 503_707_028, "b35f21fdeda40973f3b3e1d17bd7a0d2baf8ef249777fc0a0ea7c33c63fa718e"),
            _cars("train-00001", 484_975_142, "b8fc512aac709672c09f17a1b5ee7ae47585894ca52be753cd4e3af726fdef77"),
            _cars("test-00000", 513_268_211, "ddb15e6a44573203cc1be170be2f05d1e34b22532d37579a6d53cfd05c21485a"),
            _cars("test-00001", 473_601_440, "22c54046e4beaeb01d4a6daa72a39c5af50feda6850dbf2b0f784cabf865ccaa"),
        ),
    ),
    "cifar-fs": Download(
        "CIFAR-100 (Krizhevsky, 2009)",
        "Its authors ask that you cite their technical report.",
        (
            Remote(
                ("https://www.cs.toronto.edu/~kriz/cifar-100-python.tar.gz",),
                169_001_437,
                "md5:eb9058c3a382ffc7106e4002c42a8d85",
            ),
        ),
    ),
    "mini-imagenet": Download(
        "miniImageNet (Vinyals et al., 2016)",
        f"ImageNet's terms apply: its images are {RESEARCH_ONLY}.",
        (_mini_imagenet("train", 38_400), _mini_imagenet("validation", 9_600), _mini_imagenet("test", 12_000)),
        only_on_request=True,
    ),
}


def fetch(name: str) -> Path:
    """The verified archive, or the folder of files. Those that are here already are not fetched again."""
    download, folder = DOWNLOADS[name], store.home() / "downloads" / name
    by_hand = f"Add a copy by hand with: fsbench data add {name} PATH"
    if os.environ.get("FSBENCH_OFFLINE", "0") not in ("", "0"):
        raise UsageError(f"{name} needs a download, but FSBENCH_OFFLINE is set. {by_hand}")
    if any(file.name.endswith(".parquet") for file in download.files):
        require_pyarrow()
    progress.say(f"Fetching {download.summary}, into {folder}. {download.terms}")
    folder.mkdir(parents=True, exist_ok=True)
    mirror = os.environ.get("FSBENCH_MIRROR", "").rstrip("/")
    with FileLock(folder / ".lock"):
        for stale in folder.glob("tmp*"):  # pooch's partial files, where a process was killed.
            stale.unlink()
        for file in download.files:
            if failures := _try_each([f"{mirror}/{file.name}"] if mirror else list(file.urls), file, folder):
                raise UsageError(f"Could not download {'; nor '.join(failures)}.\n{by_hand}")
    return folder / download.files[0].name if len(download.files) == 1 else folder


def _try_each(urls: list[str], file: Remote, folder: Path) -> list[str]:
    """No failures once one address gives the file. pooch renames it into place only after the checks."""

    def download(url: str, partial: str, _: object) -> None:
        with progress.track(f"Downloading {file.name}", file.size) as advance:
            pooch.HTTPDownloader(progressbar=_Meter(advance), chunk_size=1 << 18, timeout=60)(url, partial, None)
        if file.checksum is None:
            with TemporaryDirectory() as scratch, Spool(Path(scratch, "check")) as spool, parsing(file.name):
                read_pickle(Blob(partial, 0, Path(partial).stat().st_size), spool)

    pooch.get_logger().setLevel("WARNING")
    failures = []
    for url in urls:
        try:
            pooch.retrieve(url, file.checksum, file.name, folder, downloader=download)
        except OSError as error:
            failures.append(f"{url} ({_reason(error)})")
        except ValueError:
            failures.append(f"{url} (what came is not the published file, and was deleted)")
        else:
            return []
    return failures


def _reason(error: OSError) -> str:
    if (response := getattr(error, "response", None)) is not None:
        return f"HTTP {response.status_code}"
    return error.strerror or f"the connection failed: {type(error).__name__}"


class _Meter:
    """The part of tqdm's interface that pooch calls. After `reset`, pooch only refills the finished bar."""

    def __init__(self, advance: Callable[[int], None]) -> None:
        self.update = advance

    def reset(self) -> None:
        self.update = lambda _: None

    def close(self) -> None:
        pass
