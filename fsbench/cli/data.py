"""fsbench data"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from fsbench.cli.output import show

app = Typer(help="Prepare and inspect data sets.", no_args_is_help=True)


@app.command()
def add(
    name: Annotated[str, Argument(help="cub, dogs, cars, mini-imagenet, cifar-fs, or a name of your own.")],
    path: Annotated[Path, Argument(help="A folder or an archive.")],
    note: Annotated[str | None, Option(metavar="TEXT", help="Shown with every result on this copy.")] = None,
) -> None:
    """Prepare a copy that you have."""
    from fsbench.data import catalog

    show(catalog.add(name, path, note=note).info.describe())
