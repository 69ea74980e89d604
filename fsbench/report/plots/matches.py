"""The picture of one query's matches."""

from textwrap import fill
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from fsbench.report.plots.style import WIDTH

MOST_CLASSES, MOST_EXAMPLES, MARKS = 5, 5, 6
FRAME = (0, 1, 1, 0)


class Matches(NamedTuple):
    """One class's answer to the query."""

    name: str
    score: float
    images: NDArray[np.uint8]
    leads: NDArray[np.float32]
    """[side, side]: each query descriptor's best cosine here, less its mean over the classes."""
    places: NDArray[np.int64]
    """[side²]: where its best match is, among all the descriptors of the class's images."""


class Explanation(NamedTuple):
    method: str
    query: NDArray[np.uint8]
    gates: dict[str, NDArray[np.float32]]
    classes: list[Matches]
    """The best first."""


def draw_explanation(explanation: Explanation, figure: Figure) -> None:
    classes = explanation.classes[:MOST_CLASSES]
    examples = min(MOST_EXAMPLES, max(len(each.images) for each in classes))
    figure.set_size_inches(WIDTH, 1.45 * (len(classes) + 1) + 0.9)
    top, *rows = figure.subplots(len(classes) + 1, max(4, 1 + examples, 1 + len(explanation.gates)))
    for axes in figure.axes:
        axes.set_axis_off()
    _show(top[0], explanation.query, "Query")
    for axes, (title, gate) in zip(top[1:], explanation.gates.items(), strict=False):
        axes.set_title(fill(title, 18))
        drawn = axes.imshow(gate, extent=FRAME, cmap="viridis")
        figure.colorbar(drawn, cax=axes.inset_axes((1.04, 0, 0.05, 1))).ax.set_in_layout(False)
    reach = max(float(np.abs(each.leads).max()) for each in classes) or 1
    for row, matches in zip(rows, classes, strict=True):
        _draw_class(row, explanation.query, matches, reach)
    shown = f" The best {len(classes)} of {len(explanation.classes)} classes." * (
        len(classes) < len(explanation.classes)
    )
    figure.suptitle(fill(f"{explanation.method} labels it {classes[0].name}.{shown}", 90))
    caption = (
        "Left: the query is red where this class matches it better than the average class does, and blue where worse. "
        "Right: the examples that draw the most matches, with a dot where a descriptor's nearest neighbour lies. "
        "Numbers pair the most telling descriptors with their neighbours."
    )
    figure.supxlabel(fill(caption, 125), fontsize=7)


def _draw_class(row: Any, query: NDArray[np.uint8], matches: Matches, reach: float) -> None:
    side = len(matches.leads)
    title = f"{fill(matches.name.replace('_', ' '), 20, max_lines=2, placeholder='…')}\nscore {matches.score:.2f}"
    _show(row[0], query.mean(2, keepdims=True).repeat(3, 2).astype(np.uint8), title)
    strength = np.abs(matches.leads) / reach
    row[0].imshow(matches.leads, extent=FRAME, cmap="bwr", vmin=-reach, vmax=reach, alpha=0.8 * np.sqrt(strength))
    owners, cells = np.divmod(matches.places, side**2)
    counts = np.bincount(owners, minlength=len(matches.images))
    shown = np.argsort(-counts, kind="stable")[:MOST_EXAMPLES]
    marks = _spread_out(np.where(np.isin(owners, shown), matches.leads.ravel(), -np.inf), side)
    for number, mark in enumerate(marks, 1):
        _mark(row[0], mark, side, number)
    for axes, owner in zip(row[1:], shown, strict=False):
        _show(axes, matches.images[owner], f"{counts[owner] / side**2:.0%} of matches")
        hit, times = np.unique(cells[owners == owner], return_counts=True)
        axes.scatter(*_centre(hit, side), s=2 * np.minimum(times, 12), c="yellow", edgecolors="black", linewidths=0.2)
        for number, mark in enumerate(marks, 1):
            if owners[mark] == owner:
                _mark(axes, cells[mark], side, number)


def _spread_out(values: NDArray[Any], side: int) -> list[int]:
    """The places of the largest values, far enough apart for their numbers to be read."""
    chosen: list[int] = []
    for place in np.argsort(-values)[: np.isfinite(values).sum()]:
        apart = (np.abs(np.subtract(divmod(place, side), divmod(other, side))).max() > side / 7 for other in chosen)
        if len(chosen) < MARKS and all(apart):
            chosen.append(int(place))
    return chosen


def _show(axes: Axes, image: NDArray[np.uint8], title: str) -> None:
    axes.imshow(image, extent=FRAME)
    axes.set_title(title, fontsize=7)


def _centre(places: Any, side: int) -> tuple[Any, Any]:
    return (places % side + 0.5) / side, (places // side + 0.5) / side


def _mark(axes: Axes, place: int, side: int, number: int) -> None:
    box = {"boxstyle": "circle,pad=0.12", "facecolor": "white", "linewidth": 0.4}
    axes.text(*_centre(place, side), str(number), fontsize=5.5, ha="center", va="center", bbox=box)
