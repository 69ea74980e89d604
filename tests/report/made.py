"""Made-up records, with no training behind them."""

import csv
import json
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path

import numpy as np

import fsbench
from fsbench.records.schema import Record
from fsbench.storage import digest

TEMPLATE = Path(__file__).parent.parent / "stored/1/record.json"


@cache
def _template():
    return TEMPLATE.read_text()


def record(
    label="dn4",
    accuracy=60.0,
    *,
    data="cub",
    test_on=None,
    shot=1,
    k=1,
    seed=0,
    episodes=200,
    protocol="fast",
    pixels=None,
    source="one",
    day=0,
    settings=None,
    changes=None,
    note=None,
    folder="runs/records",
):
    """Write one record. Episodes are as hard for every method, as real ones largely are."""
    made, test_on = json.loads(_template()), test_on or data
    key = digest(label, accuracy, data, test_on, shot, k, seed, episodes, protocol, pixels, source, settings, changes)
    cell, training = made["cell"], made["cell"]["training"]
    name, *given = label.split(":")
    options = ({"k": 1} if k else {}) | {part.split("=")[0]: _value(part.split("=")[1]) for part in given}
    fidelity = "verified" if name == "dn4" else "reconstructed"
    cell["method"] |= {"name": name, "label": label, "options": options, "source_digest": source, "fidelity": fidelity}
    for info, title in [(training["data"], data), (cell["test_data"], test_on)]:
        info["identity"] |= {"name": title, "pixels": pixels or digest(title)}
        info["note"] = note
    cell["episodes"] |= {"split": "test", "way": 5, "shot": shot, "queries": 15, "count": episodes}
    cell |= {"k": k, "protocol": protocol, "changes": changes or {}, "findings": []}
    training["episodes"] |= {"seed": seed, "count": 400}
    training["settings"]["train"] |= settings or {}
    training |= {"key": digest(label, data, seed, protocol), "protocol": protocol, "changes": changes or {}}
    training["curve"] = [
        {"step": 100 * n, "seconds": n, "loss": 80 / accuracy / n, "validation": {1: accuracy * n / (n + 1)}}
        for n in range(1, 5)
    ]
    hardness = np.random.default_rng(shot).normal(0, 0.08, episodes)
    correct = np.random.default_rng(int(key, 16)).binomial(75, (accuracy / 100 + hardness - hardness.mean()).clip(0, 1))
    made |= {"key": key, "correct": correct.tolist(), "episodes_digest": digest(test_on, pixels, shot, episodes)}
    made["created"] = datetime(2027, 1, 1, tzinfo=UTC) + timedelta(days=day)
    result = Record.model_validate(made)
    Path(folder).mkdir(parents=True, exist_ok=True)
    Path(folder, f"{key}.json").write_text(result.model_dump_json())
    return result


def paper_grid(seeds=(0,), episodes=200, folder="runs/records"):
    """Every cell of the built-in experiments."""
    levels = {"protonet": 44, "dn4": 50, "bdla": 51, "dlda": 49, "madn4": 52, "ldca": 56}
    fine = ["dogs", "cars", "cub"]
    places = [("mini-imagenet", "mini-imagenet"), *zip(fine, fine, strict=True), *(("mini-imagenet", f) for f in fine)]
    for seed, shot in ((seed, shot) for seed in seeds for shot in (1, 5)):
        common = {"shot": shot, "seed": seed, "episodes": episodes, "folder": folder}
        for label, level in levels.items():
            for data, test_on in places:
                ks = [None] if label == "protonet" else [1, 3, 5, 7] if test_on == "mini-imagenet" else [1]
                for k in ks:
                    slope = (k or 0) * (0.05 if label == "ldca" else 0.6)
                    accuracy = level + 3 * shot - 10 * (data != test_on) - slope
                    record(label, accuracy, data=data, test_on=test_on, k=k, **common)
        for label, level in {"ldca:context=off": 50, "ldca:pool=16": 53, "ldca:pool=32": 55}.items():
            record(label, level + 3 * shot, **common)


def report(plots=0, **arguments):
    return fsbench.write_report(plots=plots, **arguments).parent


def table(name):
    """The rows of a table's CSV file."""
    with Path(f"runs/report/tables/{name}.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def text(name, suffix="md"):
    return Path(f"runs/report/tables/{name}.{suffix}").read_text(encoding="utf-8")


def _value(written):
    return {"on": True, "off": False}.get(written, int(written) if written.isdigit() else written)
