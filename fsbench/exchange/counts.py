"""Each episode's number of correct queries, from a CSV file of counts or of accuracies."""

import re
from decimal import Decimal
from pathlib import Path

from fsbench.data.tables import read_table
from fsbench.errors import UsageError

NUMBER = re.compile(r"(\d*[.,]?\d+(?:[eE][+-]?\d{1,2})?|\d+\.)\s*(%?)", re.ASCII)
FLOAT_ERROR = 1e-3


def read_counts(path: Path, ids: set[str], queries: int) -> dict[str, int]:
    """`queries` is an episode's number of them."""
    rows = list(read_table(str(path), path.read_bytes(), ("episode", "correct"), ("episode", "accuracy")))
    if not rows:
        raise UsageError(f"{path} lists no results.")
    column = "correct" if "correct" in rows[0][1] else "accuracy"
    values: dict[str, Decimal] = {}
    for line, row in rows:
        if row["episode"] not in ids:
            mend = f"Give the `id` of each, such as {min(ids)}, and no other rows."
            raise UsageError(f"{path}, line {line}: {row['episode']!r} is none of the exported episodes. {mend}")
        if not (number := NUMBER.fullmatch(row[column])) or (number[2] and column == "correct"):
            raise UsageError(f"{path}, line {line}: '{row[column]}' is not a value for {column}.")
        if row["episode"] in values:
            raise UsageError(
                f"{path}, line {line} gives {row['episode']} again. Import each run on its own, with --seed."
            )
        values[row["episode"]] = Decimal(number[1].replace(",", "."))
    unit, slack = 1.0, FLOAT_ERROR
    if column == "accuracy":
        in_percent = max(values.values()) > 1 or any("%" in row[column] for _, row in rows)
        unit = queries / 100 if in_percent else queries
        slack += unit * 10.0 ** min(0, *(int(value.as_tuple().exponent) for value in values.values())) / 2  # Rounding.
    counts = {episode: round(float(value) * unit) for episode, value in values.items()}
    for line, row in rows:
        count = counts[row["episode"]]
        if count > queries or abs(float(values[row["episode"]]) * unit - count) > slack:
            raise UsageError(
                f"{path}, line {line}: {column} {row[column]} is no whole number of the {queries} queries."
            )
    return counts
