"""One look for every plot. Colour never stands alone: markers and dashes differ too."""

from collections.abc import Callable, Iterable, Sequence
from io import BytesIO
from itertools import count
from pathlib import Path
from textwrap import fill
from typing import Any

import joblib
import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from fsbench.errors import UsageError
from fsbench.report.document import Plot
from fsbench.storage import write_whole

# Okabe and Ito's colours for the colour-blind, without the yellow, which is faint on white.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#000000", "#CC79A7", "#E69F00", "#56B4E9"]
MARKERS = "os^DvPX*<>"
DASHES = ["-", "--", "-.", ":"]
USUAL = ["DN4", "LDCA", "BDLA", "ProtoNet", "DLDA", "MADN4"]
WIDTH = 7.0  # Inches: a page of two columns.
MOST_PANELS = 6
PLOTS_WORTH_A_PROCESS = 4
FORMATS: dict[str, dict[str, None]] = {"png": {}, "pdf": {"CreationDate": None}}
SETTINGS = {
    "font.size": 8,
    "axes.titlesize": 8.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#E6E6E6",
    "lines.linewidth": 1.2,
    "lines.markersize": 4,
    "legend.frameon": False,
    "text.parse_math": False,
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
    "savefig.dpi": 200,
}


def render_all(plots: Sequence[Plot]) -> dict[str, dict[str, bytes]]:
    """Each plot's files, by its name and their suffix."""
    workers = max(1, min(joblib.cpu_count(), len(plots) // PLOTS_WORTH_A_PROCESS))
    files = joblib.Parallel(workers)(joblib.delayed(_render)(plot.draw, FORMATS) for plot in plots)
    return {plot.name: each for plot, each in zip(plots, files, strict=True)}


def check_target(path: Path) -> None:
    if path.suffix.lower()[1:] not in FORMATS:
        raise UsageError(f"{path} must end in .png or .pdf.")


def save(draw: Callable[[Figure], None], path: Path) -> None:
    (content,) = _render(draw, [path.suffix.lower()[1:]]).values()
    write_whole(path, content)


def _render(draw: Callable[[Figure], None], formats: Iterable[str]) -> dict[str, bytes]:
    files = {name: BytesIO() for name in formats}
    with matplotlib.style.context(["default", SETTINGS]):
        figure = Figure(layout=(layout := ConstrainedLayoutEngine()))
        draw(figure)
        layout.execute(figure)
        figure.set_layout_engine(None)  # Or each file would lay the figure out again, and draw it twice.
        for name, file in files.items():
            figure.savefig(file, format=name, metadata=FORMATS[name])
    return {name: file.getvalue() for name, file in files.items()}


def looks(titles: Sequence[str]) -> dict[str, dict[str, Any]]:
    """A look for each line. The paper's methods keep theirs from plot to plot."""
    free = (place for place in count() if place >= len(USUAL) or USUAL[place] not in titles)
    places = {title: USUAL.index(title) if title in USUAL else next(free) for title in titles}
    parts: dict[str, Sequence[str]] = {"color": COLOURS, "marker": MARKERS, "linestyle": DASHES}
    return {title: {name: each[place % len(each)] for name, each in parts.items()} for title, place in places.items()}


def panels(figure: Figure, titles: Sequence[str], height: float, label: str, **sharing: Any) -> list[Axes]:
    """Titled axes in rows of two, so that a data set's two shots lie side by side, or three in one row."""
    across = len(titles) if len(titles) <= 3 else 2
    down = -(-len(titles) // across)
    figure.set_size_inches(WIDTH if across > 1 else 0.65 * WIDTH, down * height + 0.4)
    axes = list(figure.subplots(down, across, squeeze=False, **sharing).flat)
    for unused in axes[len(titles) :]:
        unused.remove()
    for each, title in zip(axes, titles, strict=False):
        each.set_title(fill(title, 36))
        each.set_xlabel(fill(label, 32, max_lines=3, placeholder="…"))
        each.locator_params(nbins=5)
    return axes[: len(titles)]


def legend(figure: Figure, handles: dict[str, Any]) -> None:
    lines = max(name.count("\n") + 1 for name in handles)
    across = max(1, min(len(handles), int(15 * figure.get_figwidth()) // (8 + max(map(len, handles)))))
    figure.set_figheight(figure.get_figheight() + 0.17 * lines * ((len(handles) - 1) // across))
    figure.legend(handles.values(), handles.keys(), loc="outside lower center", ncols=across, handlelength=3)


def short(title: str) -> str:
    return fill(title, 48, max_lines=2, placeholder="…")


def cut(methods: int, most_methods: int, panels: int = 0) -> str:
    """A caption's words for what a plot has no room for."""
    cuts = {"methods": (methods, most_methods), "panels": (panels, MOST_PANELS)}
    return "".join(f" Only {most} of {total} {what} are drawn." for what, (total, most) in cuts.items() if total > most)
