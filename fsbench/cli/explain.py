"""fsbench explain"""

from pathlib import Path
from typing import Annotated

from typer import Argument

from fsbench.cli import flags
from fsbench.cli.output import show
lazy from fsbench.usage import explanation


def explain(
    image: Annotated[Path, Argument(help="The image to label.")],
    weights: flags.Weights,
    support: flags.Support,
    out: flags.Picture,
    k: flags.OneK = None,
    plugins: flags.Plugins = None,
    device: flags.Device = "auto",
) -> None:
    """Draw where an image's descriptors match in the examples, and the method's gate."""
    show(str(explanation.explain(weights, support, image, out, k=k, plugins=plugins or [], device=device)))
