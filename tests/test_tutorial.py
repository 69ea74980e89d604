"""The code and commands of the docs, as they are written there."""

import re
from pathlib import Path

import pytest

from tests.helpers import QUICK, quick_run
from tests.report.made import table

DOCS = Path(__file__).parent.parent / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.usefixtures("stand_ins")
def test_one_file_and_three_commands_give_the_latex_tables(cli):
    Path("cosine.py").write_text(blocks("tutorial.md", "python")[0])
    check, run, report = (line.removeprefix("fsbench ") for line in blocks("tutorial.md", "sh")[0].splitlines())
    assert "cosine passed all" in cli(check, "--dataset", "tiny").out
    assert cli(run, *(f"--set={key}={value}" for key, value in QUICK.items())).status == 0
    assert cli(report, "--plots", 0).status == 0
    accuracies, differences = re.findall(r"`(runs/\S+\.tex)`", (DOCS / "tutorial.md").read_text(encoding="utf-8"))
    assert all("cosine" in Path(name).read_text(encoding="utf-8") for name in (accuracies, differences))
    assert [row["Method"] for row in table(Path(accuracies).stem)] == ["DN4", "cosine", "LDCA"]
    assert [row["Method"] for row in table(Path(differences).stem)] == ["cosine", "LDCA"]


def test_the_backbone_of_the_docs_trains():
    Path("shallow.py").write_text(next(code for code in blocks("plugins.md", "python") if "register_backbone" in code))
    frame = quick_run("dn4:backbone=shallow,protonet:backbone=shallow", plugins="shallow.py", shots=1)
    assert frame.method.tolist() == ["dn4:backbone=shallow", "protonet:backbone=shallow"]
