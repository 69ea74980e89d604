"""fsbench run"""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from fsbench.cli.output import show
from fsbench.errors import UsageError


def run(
    dataset: Annotated[str, Option(metavar="NAME|PATH", help="A known or added data set, or a folder of your own.")],
    methods: Annotated[str | None, Option(metavar="LIST", help="With any options: dn4:k=3,ldca:pool=32")] = None,
    shots: Annotated[str, Option(metavar="LIST", help="Examples a class in a test episode.")] = "1,5",
    way: Annotated[int, Option(metavar="N", help="Classes in a test episode.")] = 5,
    k: Annotated[str | None, Option(metavar="LIST", help="Neighbours in the test.  [default: as in training]")] = None,
    test_on: Annotated[str | None, Option(metavar="LIST", help="Test on these data sets instead.")] = None,
    seeds: Annotated[str | None, Option(metavar="LIST", help="Train one model for each.  [default: 0]")] = None,
    protocol: Annotated[str, Option(metavar="NAME|FILE", help="fast, paper, smoke or a TOML file.")] = "fast",
    settings: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting: train.steps=500")
    ] = None,
    plugin: Annotated[list[Path] | None, Option(metavar="FILE", help="A Python file that registers methods.")] = None,
    weights: Annotated[Path | None, Option(metavar="FILE", help="Test this checkpoint, and train nothing.")] = None,
    device: Annotated[str, Option(metavar="NAME", help="auto, cpu, cuda, cuda:N or mps.")] = "auto",
    out: Annotated[Path, Option(metavar="DIR", help="Where records and checkpoints go.")] = Path("runs"),
    as_json: Annotated[bool, Option("--json", help="Print only a JSON list, one object a cell.")] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Check the request and list the work, without doing it.")
    ] = False,
) -> None:
    """Train what is missing, test, and print the table."""
    from fsbench import runner
    from fsbench.data.catalog import NeedsDownload
    from fsbench.report.terminal import render
    from fsbench.runner.request import Request

    request = Request.of(
        methods=methods,
        dataset=dataset,
        shots=shots,
        way=way,
        k=k,
        test_on=test_on,
        seeds=seeds,
        protocol=protocol,
        settings=dict(map(_key_and_value, settings or [])),
        plugins=plugin,
        weights=weights,
        device=device,
        out=out,
        dry_run=dry_run,
    )
    with redirect_stdout(sys.stderr):  # A plug-in's own prints must not break the JSON.
        try:
            jobs = runner.plan(request)
        except NeedsDownload as notice:
            jobs = []
            print(notice)
        results = [] if dry_run else runner.execute(jobs)
    if as_json:
        rows = [job.outlook() for job in jobs] if dry_run else [result.row() for result in results]
        print(json.dumps(rows, indent=2))
    elif dry_run:
        show(*(_describe(job.outlook()) for job in jobs))
    else:
        show(*render([result.record for result in results]))


def _key_and_value(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise UsageError(f"Cannot read --set {text}. Write KEY=VALUE, as in --set train.steps=500.")
    return key.strip(), value.strip()


def _describe(outlook: dict[str, Any]) -> str:
    steps = outlook["steps_to_train"]
    training = "reuse the weights" if steps is None else f"train for {steps:,} steps"
    return "{model}: {0}, test {cells_to_test} of {cells} cells on {episodes:,} episodes".format(training, **outlook)
