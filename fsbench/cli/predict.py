"""fsbench predict"""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fsbench.cli import flags
from fsbench.cli.output import show_tables
lazy from fsbench.report.document import Entry, Header, Table
lazy from fsbench.report.formats.spreadsheet import rows_text
lazy from fsbench.usage.prediction import PredictionRequest, label_images


def predict(
    images: Annotated[list[Path], Argument(metavar="IMAGE...", help="Image files, or folders of them.")],
    weights: flags.Weights,
    support: flags.Support,
    as_csv: Annotated[bool, Option("--csv", help="Print CSV, with every class's score.")] = False,
    k: flags.OneK = None,
    plugins: flags.Plugins = None,
    device: flags.Device = "auto",
) -> None:
    """Label new images from a few examples of each class."""
    arguments = {"weights": weights, "support": support, "images": images, "k": k, "plugins": plugins, "device": device}
    with redirect_stdout(sys.stderr):  # A plug-in's own prints must not break the CSV.
        rows = label_images(PredictionRequest.checked(arguments))
    if as_csv:
        sys.stdout.buffer.write(rows_text(rows).encode())
        return
    headers = [Header("Image"), Header("Label"), Header("Next"), Header("Margin", fields=["margin"])]
    lines = [[*(Entry(row[key]) for key in ("image", "label", "next")), Entry(f"{row['margin']:.3g}")] for row in rows]
    show_tables([Table("labels", "Labels", headers, lines, ["Margin: the label's score less the next one's."])])
