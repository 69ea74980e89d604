"""fsbench reproduce"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fsbench.cli import flags
from fsbench.cli.output import show, show_tables
lazy from fsbench import progress, runner
lazy from fsbench.runner.reproduction import Reproduction


def reproduce(
    experiments: Annotated[
        list[str],
        Argument(metavar="EXPERIMENT...", help="table1, table2, table3, k-sensitivity, ablation, all or a TOML file."),
    ],
    methods: Annotated[str | None, Option(metavar="LIST", help="Run these in place of the experiment's.")] = None,
    datasets: Annotated[str | None, Option(metavar="LIST", help="Run only the cells that need no other.")] = None,
    train_each_k: Annotated[
        bool, Option("--train-each-k", help="Vary k in training too, not in the test alone.")
    ] = False,
    seeds: flags.Seeds = None,
    protocol: flags.Protocol = "fast",
    settings: flags.Settings = None,
    plugins: flags.Plugins = None,
    device: flags.Device = "auto",
    out: flags.Out = Path("runs"),
    executor: flags.Executor = None,
    workers: flags.Workers = None,
    slurm: flags.Slurm = None,
    dry_run: flags.DryRun = False,
) -> None:
    """Run the paper's experiments or your own, and write the report."""
    reproduction = Reproduction.of(
        experiments=experiments,
        methods=methods,
        datasets=datasets,
        train_each_k=train_each_k,
        seeds=seeds,
        protocol=protocol,
        settings=flags.read_pairs("--set", settings),
        plugins=plugins,
        device=device,
        out=out,
        executor=executor,
        workers=workers,
        slurm=flags.read_pairs("--slurm", slurm),
    )
    for line in reproduction.outline():
        (show if dry_run else progress.say)(line)
    if not dry_run:
        outcome = runner.execute(reproduction.jobs)
        if tables := reproduction.report(outcome):
            show_tables(tables)
            show(f"\nThe report, with its verdicts and plots: {reproduction.page}")
        outcome.raise_failures()
