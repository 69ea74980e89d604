"""fsbench episodes"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from fsbench.cli import flags
from fsbench.cli.output import show, show_tables
lazy from fsbench.exchange.exporting import export_episodes
lazy from fsbench.exchange.importing import import_results
lazy from fsbench.records.schema import Record
lazy from fsbench.report.terminal import run_tables

app = Typer(help="Test other code on the same episodes.", no_args_is_help=True)


@app.command()
def export(
    dataset: flags.Dataset,
    out: Annotated[Path, Option(metavar="FILE.json", help="Where the episodes go.")],
    shots: flags.Shots = "1,5",
    way: flags.Way = 5,
    protocol: flags.Protocol = "fast",
    settings: flags.Settings = None,
    pixels: Annotated[Path | None, Option(metavar="FILE.npz", help="Write the prepared images too.")] = None,
) -> None:
    """Write the test episodes of `fsbench run` as image names."""
    changes = flags.read_pairs("--set", settings)
    show(str(export_episodes(dataset, out, shots=shots, way=way, protocol=protocol, settings=changes, pixels=pixels)))


@app.command("import")
def import_(
    episodes: Annotated[Path, Argument(help="The exported file.")],
    results: Annotated[Path, Argument(help="CSV with the columns episode, and correct or accuracy.")],
    name: Annotated[str, Option(help="The row's name.")],
    trained_on: Annotated[str | None, Option(metavar="NAME", help="[default: the tested data set]")] = None,
    seed: Annotated[int, Option(metavar="N", help="Tells several trainings apart.")] = 0,
    transductive: Annotated[bool, Option("--transductive", help="It saw an episode's queries together.")] = False,
    note: Annotated[str | None, Option(metavar="TEXT", help="Shown with the row: its backbone or budget.")] = None,
    out: flags.Out = Path("runs"),
) -> None:
    """Store other code's results on exported episodes, as a row of the reports."""
    paths = import_results(
        episodes, results, name, trained_on=trained_on, seed=seed, transductive=transductive, note=note, out=out
    )
    show_tables(run_tables([Record.read(path) for path in paths]))
