from pathlib import Path

import pytest

from fsbench.cli.output import show
from fsbench.records.schema import Record
from fsbench.report.terminal import render
from tests.helpers import quick_run

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize("folder", sorted((ROOT / "results").iterdir()), ids=lambda folder: folder.name)
def test_a_committed_table_is_what_its_records_give(folder, capsys):
    show(*render(sorted(map(Record.read, folder.glob("*.json")), key=lambda record: record.created)))
    committed = (ROOT / "reports" / f"{folder.name}.txt").read_text(encoding="utf-8")
    assert capsys.readouterr().out.split() == committed.split()


def test_rows_name_the_settings_in_which_they_differ(capsys):
    for factor in (1, 2):
        quick_run(shots=1, settings={"train.rate_factor": factor})
    show(*render([Record.read(path) for path in Path("runs/records").iterdir()]))
    table, caption = capsys.readouterr().out.split("Data:")
    assert "dn4 with train.rate_factor=1.0 " in table
    assert "dn4 with train.rate_factor=2.0 " in table
    assert ("train.steps=3" in table, "train.steps=3" in caption, "rate_factor" in caption) == (False, True, False)
