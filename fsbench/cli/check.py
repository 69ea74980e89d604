"""fsbench check"""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from fsbench.cli import flags
from fsbench.cli.output import show_tables
lazy from fsbench import gate
lazy from fsbench.report.formats import markdown


def check(
    baseline: Annotated[Path, Argument(help="The runs and their figures.")] = Path("fsbench-baseline.toml"),
    update: Annotated[bool, Option("--update", help="Measure the figures and tolerances, and rewrite them.")] = False,
    summary: Annotated[Path | None, Option(metavar="FILE", help="Add the table to this file, as Markdown.")] = None,
    seed: Annotated[int, Option(metavar="N", help="The seed of the retraining.")] = 0,
    device: flags.Device = "auto",
) -> None:
    """Run a baseline's cells afresh, and fail if accuracy has dropped."""
    with summary.open("a", encoding="utf-8") if summary else nullcontext() as file:
        outcome = gate.check(baseline, update=update, seed=seed, device=device)
        show_tables([outcome.table()])
        if file:
            file.write("\n" + markdown.table_text(outcome.table(), level=2))
    raise Exit(0 if outcome.passed else 1)
