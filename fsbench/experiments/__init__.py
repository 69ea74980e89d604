"""Experiments: what to run, and how to show it. docs/experiments.md explains each key."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from pydantic import Field, PositiveInt

from fsbench.arguments import Arguments, Several, read_toml
from fsbench.errors import UsageError, unknown
from fsbench.options import parse_method

BUILT_IN = ["table1", "table2", "table3", "k-sensitivity", "ablation"]
REFERENCE = "dn4"


class Experiment(Arguments):
    name: str
    title: str
    of_paper: bool
    methods: Several[str] = Field(min_length=1)
    datasets: Several[str] = Field(min_length=1)
    test_on: Several[str] = Field(default=[])
    shots: Several[PositiveInt] = Field(default=[1, 5], min_length=1)
    way: int = Field(default=5, ge=2)
    k: Several[PositiveInt] = Field(default=[])
    train_each_k: bool = False

    reference: str = REFERENCE
    show_other_methods: bool = False
    methods_as_columns: bool = False
    claim: Literal["accuracy", "sensitivity"] | None = None
    subject: str | None = None

    def pairs(self) -> list[tuple[str, str]]:
        """The data sets that train and test each column."""
        return [(trained, tested) for trained in self.datasets for tested in self.test_on or [trained]]


def load_experiments(names: Iterable[str]) -> list[Experiment]:
    """Built-in names, `all` of them, or TOML files."""
    expanded = (each for name in names for each in (BUILT_IN if name == "all" else [name]))
    return [_load(name) for name in dict.fromkeys(expanded)]


def _load(name: str) -> Experiment:
    if name not in BUILT_IN and not name.lower().endswith(".toml"):
        raise UsageError(f"{unknown('experiment', name, [*BUILT_IN, 'all'])} Your own is a .toml file.")
    path = Path(__file__).with_name(f"{name}.toml") if name in BUILT_IN else Path(name).expanduser()
    values = {"title": path.stem, **read_toml(path, "experiment").unwrap()}
    experiment = Experiment.checked(values | {"name": path.stem, "of_paper": name in BUILT_IN}, f"{name}: ")
    for method in [*experiment.methods, experiment.reference]:
        parse_method(method)
    if experiment.claim and experiment.subject not in experiment.methods:
        raise UsageError(f"{name}: A claim needs a `subject` that is one of `methods`.")
    if len(experiment.k) < 2 and experiment.claim == "sensitivity":
        raise UsageError(f"{name}: Sensitivity needs several values of `k`.")
    return experiment
