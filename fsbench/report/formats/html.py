"""One page that needs no other file, and runs no script."""

from base64 import b64encode
from collections.abc import Mapping
from io import BytesIO
from pathlib import Path

from jinja2 import Environment, StrictUndefined
from PIL import Image

from fsbench.report.document import Report


def report_text(report: Report, pictures: Mapping[str, bytes]) -> str:
    """`pictures` has each plot's PNG file by the plot's name."""
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    template = environment.from_string(Path(__file__).with_name("page.html").read_text(encoding="utf-8"))
    return template.render(report=report, pictures={name: _embedded(png) for name, png in pictures.items()})


def _embedded(png: bytes) -> str:
    """With a palette, which makes it a third of the size."""
    smaller = BytesIO()
    Image.open(BytesIO(png)).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE).save(smaller, "PNG")
    return b64encode(smaller.getvalue()).decode()
