import json
from pathlib import Path

import numpy as np
import pytest

from fsbench import UsageError
from fsbench.records.schema import Record
from tests.helpers import quick_run


def test_a_record_holds_the_counts_behind_its_row_and_no_absolute_path(tmp_path):
    row = quick_run(shots=1, out=tmp_path / "out").iloc[0]
    (path,) = (tmp_path / "out/records").iterdir()
    record = Record.read(path)
    assert row.accuracy == pytest.approx(100 * np.mean(record.correct) / 15)
    assert (record.format_version, len(record.correct), record.cell.training.images) == (2, 4, 3 * 6 * 4)
    assert record.weights_file == Path(row.weights).name
    assert tmp_path.parent.name not in path.read_text()


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format_version": 3}, "Upgrade"), ({"correct": [1]}, "damaged"), ({"correct": [1, 1, 1, 16]}, "damaged")],
)
def test_a_record_that_cannot_be_trusted_is_named(change, message):
    quick_run(shots=1)
    (path,) = Path("runs/records").iterdir()
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(UsageError, match=f"{path.name}.*{message}"):
        quick_run(shots=1)
