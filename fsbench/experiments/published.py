"""The figures of Tables I-III in Wang and Yan, 2024 (arXiv 2401.13499), and what the paper says of their making."""

import csv
from functools import cache
from pathlib import Path

from fsbench.experiments import Experiment
from fsbench.storage import Model

SOURCE = "Wang and Yan, 2024 (arXiv 2401.13499)"
PROTOCOL = "300,000 5-way episodes for each shot, with Adam, and tests of 600 episodes"
DATA = "the official data sets at 84x84, and names no cropping"
CAVEATS = {
    "cub": "It does not say which edition of CUB it used; the DN4 row of its Table II is DN4's own figure on 2010's.",
}
TITLES = {
    "bdla": "BDLA",
    "dlda": "DLDA",
    "dn4": "DN4",
    "frn": "FRN",
    "gnn": "GNN",
    "ldca": "LDCA",
    "linear-probe": "Linear probe",
    "madn4": "MADN4",
    "maml": "MAML",
    "map-ssvm": "mAP-SSVM",
    "matchingnet": "Matching Net",
    "meta-sgd": "Meta-SGD",
    "metagan": "MetaGAN",
    "ml-lstm": "ML-LSTM",
    "pabn": "PABN",
    "pcm": "PCM",
    "protonet": "ProtoNet",
    "r2d2": "R2-D2",
    "ravichandran": "Ravichandran et al.",
    "relationnet": "Relation Net",
    "ren": "Ren et al.",
    "reptile": "Reptile",
    "tpn": "TPN",
    "tpn-semi": "TPN-semi",
}


class Figure(Model):
    table: str
    method: str
    k: int | None = None
    """Where it is known. DN4's is from its own paper."""
    embedding: str = ""
    test_on: str
    shot: int
    accuracy: float
    ci95: float


def figures_of(experiment: Experiment) -> list[Figure]:
    return [figure for figure in _figures() if experiment.of_paper and figure.table == experiment.name]


@cache
def _figures() -> list[Figure]:
    with Path(__file__).with_name("published.csv").open(encoding="utf-8", newline="") as file:
        return [Figure.model_validate({key: text for key, text in row.items() if text}) for row in csv.DictReader(file)]
