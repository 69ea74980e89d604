"""fsbench status"""

import json
from collections import Counter
from pathlib import Path
from typing import Annotated, get_args

from typer import Argument, Option

from fsbench.cli.output import show
lazy from fsbench.runner.ledger import State, statuses


def status(
    out: Annotated[Path, Argument(metavar="[DIR]", help="A results folder.")] = Path("runs"),
    as_json: Annotated[bool, Option("--json", help="Print only a JSON list, one object a job.")] = False,
) -> None:
    """Show which jobs are done, running, failed and waiting."""
    jobs = list(statuses(out.expanduser()))
    if as_json:
        print(json.dumps([job._asdict() for job in jobs], indent=2, default=str))
        return
    for job in jobs:
        details = [job.detail, f"Log: {job.log}" * (job.state == "failed" and job.log is not None)]
        show(f"{job.state:8} {job.title}", *(f"{'':8}   {line}" for line in details if line))
    counts = Counter(job.state for job in jobs)
    show(", ".join(f"{counts[state]} {state}" for state in get_args(State)))
