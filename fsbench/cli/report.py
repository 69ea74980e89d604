"""fsbench report"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fsbench.cli.output import show
lazy from fsbench.report.writing import write_report


def report(
    records: Annotated[
        list[Path] | None, Argument(metavar="[RECORDS]...", help="Folders or files of records.  [default: runs]")
    ] = None,
    out: Annotated[Path, Option(metavar="DIR", help="Where the report goes.")] = Path("runs/report"),
    experiment: Annotated[list[Path] | None, Option(metavar="FILE", help="Show your own experiment too.")] = None,
    reference: Annotated[
        str, Option(metavar="METHOD", help="What differences are taken from, outside experiments.")
    ] = "dn4",
    plots: Annotated[int, Option(metavar="N", help="Draw at most so many plots.")] = 20,
) -> None:
    """Write tables, plots and verdicts from stored records."""
    show(str(write_report(records or "runs", out, experiments=experiment or [], reference=reference, plots=plots)))
