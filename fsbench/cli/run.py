"""fsbench run"""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from fsbench.cli import flags
from fsbench.cli.output import show, show_tables
lazy from fsbench import runner
lazy from fsbench.data.catalog import NeedsDownload
lazy from fsbench.report.terminal import run_tables
lazy from fsbench.runner.request import Request


def run(
    dataset: flags.Dataset,
    methods: Annotated[str | None, Option(metavar="LIST", help="With any options: dn4:k=3,ldca:pool=32")] = None,
    shots: flags.Shots = "1,5",
    way: flags.Way = 5,
    k: Annotated[str | None, Option(metavar="LIST", help="Neighbours in the test.  [default: as in training]")] = None,
    test_on: Annotated[str | None, Option(metavar="LIST", help="Test on these data sets instead.")] = None,
    seeds: flags.Seeds = None,
    protocol: flags.Protocol = "fast",
    settings: flags.Settings = None,
    plugins: flags.Plugins = None,
    weights: Annotated[Path | None, Option(metavar="FILE", help="Test this checkpoint, and train nothing.")] = None,
    device: flags.Device = "auto",
    out: flags.Out = Path("runs"),
    executor: flags.Executor = None,
    workers: flags.Workers = None,
    slurm: flags.Slurm = None,
    as_json: Annotated[bool, Option("--json", help="Print only a JSON list, one object a cell.")] = False,
    dry_run: flags.DryRun = False,
) -> None:
    """Train what is missing, test, and print the table."""
    request = Request.of(
        methods=methods,
        dataset=dataset,
        shots=shots,
        way=way,
        k=k,
        test_on=test_on,
        seeds=seeds,
        protocol=protocol,
        settings=flags.read_pairs("--set", settings),
        plugins=plugins,
        weights=weights,
        device=device,
        out=out,
        executor=executor,
        workers=workers,
        slurm=flags.read_pairs("--slurm", slurm),
        dry_run=dry_run,
    )
    with redirect_stdout(sys.stderr):  # A plug-in's own prints must not break the JSON.
        try:
            jobs = runner.plan(request)
        except NeedsDownload as notice:
            jobs = []
            print(notice)
        outcome = runner.execute([] if dry_run else jobs)
    if as_json:
        rows = [job.outlook() for job in jobs] if dry_run else [result.row() for result in outcome.results]
        print(json.dumps(rows, indent=2))
    elif dry_run:
        show(*(_describe(job.outlook()) for job in jobs))
    else:
        show_tables(run_tables([result.record for result in outcome.results]))
    outcome.raise_failures()


def _describe(outlook: dict[str, Any]) -> str:
    steps = outlook["steps_to_train"]
    training = "reuse the weights" if steps is None else f"train for {steps:,} steps"
    return "{model}: {0}, test {cells_to_test} of {cells} cells on {episodes:,} episodes".format(training, **outlook)
