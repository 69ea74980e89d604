"""A record as one flat row, for JSON and data frames."""

from typing import Any

from fsbench.records.schema import Record


def cell_row(record: Record, weights: str, reused: bool) -> dict[str, Any]:
    cell, training = record.cell, record.cell.training
    accuracy = record.accuracy()
    return {
        "method": cell.method.label,
        "dataset": cell.imported.trained_on if cell.imported else training and training.data.identity.name,
        "test_on": cell.test_data.identity.name,
        "way": cell.episodes.way,
        "shot": cell.episodes.shot,
        "k": cell.k,
        "seed": cell.seed,
        "protocol": cell.protocol,
        "episodes": cell.episodes.count,
        "accuracy": accuracy.mean,
        "ci95": accuracy.half_width,
        "train_k": None if cell.k is None else cell.method.options["k"],
        "split": cell.episodes.split,
        "settings": spell_changes(cell.changes),
        "training_protocol": training and with_changes(training.protocol, training.changes),
        "synthetic": cell.test_data.synthetic or bool(training and training.data.synthetic),
        "data": cell.test_data.describe(),
        "training_data": training and training.data.describe(),
        "findings": " ".join(finding.summary for finding in cell.findings),
        "weights": weights,
        "reused": reused,
        "imported": bool(cell.imported),
    }


def with_changes(name: str, changes: dict[str, Any]) -> str:
    return f"{name} with {spell_changes(changes)}" if changes else name


def spell_changes(changes: dict[str, Any]) -> str:
    return ", ".join(f"{key}={value}" for key, value in changes.items())
