"""The flags that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

from fsbench.errors import UsageError

EXAMPLES = {"--set": "train.steps=500", "--slurm": "partition=gpu"}

Dataset = Annotated[str, Option(metavar="NAME|PATH", help="A known or added data set, or a folder of your own.")]
Shots = Annotated[str, Option(metavar="LIST", help="Examples a class in a test episode.")]
Way = Annotated[int, Option(metavar="N", help="Classes in a test episode.")]
Weights = Annotated[Path, Option(metavar="FILE", help="A checkpoint.")]
Support = Annotated[Path, Option(metavar="DIR", help="Holds a folder of examples for each class.")]
Picture = Annotated[Path, Option(metavar="FILE", help="The picture to write: .png or .pdf.")]
OneK = Annotated[int | None, Option("--k", metavar="N", help="Neighbours.  [default: as in training]")]
Seeds = Annotated[str | None, Option(metavar="LIST", help="Train one model for each.  [default: 0]")]
Protocol = Annotated[str, Option(metavar="NAME|FILE", help="fast, paper, smoke or a TOML file.")]
Settings = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting: train.steps=500")]
Plugins = Annotated[list[Path] | None, Option("--plugin", metavar="FILE", help="A Python file that registers methods.")]
Device = Annotated[str, Option(metavar="NAME", help="auto, cpu, cuda, cuda:N or mps.")]
Out = Annotated[Path, Option(metavar="DIR", help="Where records and checkpoints go.")]
Executor = Annotated[str | None, Option(metavar="NAME", help="local or slurm.  [default: this process]")]
Workers = Annotated[int | None, Option(metavar="N", help="Local jobs at a time.  [default: one for each GPU]")]
Slurm = Annotated[list[str] | None, Option(metavar="KEY=VALUE", help="An sbatch option: partition=gpu")]
DryRun = Annotated[bool, Option("--dry-run", help="Check the request and list the work, without doing it.")]


def read_pairs(flag: str, texts: list[str] | None) -> dict[str, str]:
    pairs = {}
    for text in texts or []:
        key, equals, value = text.partition("=")
        if not equals:
            raise UsageError(f"Cannot read {flag} {text}. Write KEY=VALUE, as in {flag} {EXAMPLES[flag]}.")
        pairs[key.strip()] = value.strip()
    return pairs
