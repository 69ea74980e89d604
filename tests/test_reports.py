from pathlib import Path

import pytest

from fsbench.cli.output import show
from fsbench.records.schema import Record
from fsbench.report.terminal import render

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize("folder", sorted((ROOT / "results").iterdir()), ids=lambda folder: folder.name)
def test_a_committed_table_is_what_its_records_give(folder, capsys):
    show(*render(sorted(map(Record.read, folder.glob("*.json")), key=lambda record: record.created)))
    committed = (ROOT / "reports" / f"{folder.name}.txt").read_text(encoding="utf-8")
    assert capsys.readouterr().out.split() == committed.split()
