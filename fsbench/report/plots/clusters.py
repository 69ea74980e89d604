"""Descriptors in two dimensions, by class and by cluster."""

from collections.abc import Mapping, Sequence
from textwrap import fill
from typing import Any, NamedTuple

from matplotlib import colormaps
from matplotlib.figure import Figure
from numpy.typing import NDArray

from fsbench.report.plots.style import COLOURS, MARKERS, WIDTH, legend, short

MOST_CLASSES = len(MARKERS)


class Separation(NamedTuple):
    neighbours: float
    """The percentage of descriptors whose nearest in any other image is of their own class."""
    silhouette: float
    """Of the classes, by cosine distance, from -1 to 1."""
    mutual_information: float
    """Between the classes and the clusters, adjusted so that chance is 0 and agreement is 1."""


class Stage(NamedTuple):
    points: NDArray[Any]
    classes: NDArray[Any]
    clusters: NDArray[Any]
    separation: Separation


def draw_stages(heading: str, names: Sequence[str], stages: Mapping[str, Stage], figure: Figure) -> None:
    figure.set_size_inches(WIDTH, 3.1 * len(stages) + 0.8)
    figure.suptitle(fill(f"{heading} (t-SNE)", 100))
    handles = {}
    for (left, right), (title, stage) in zip(
        figure.subplots(len(stages), 2, squeeze=False), stages.items(), strict=True
    ):
        found = stage.separation
        left.set_title(
            f"{title}, by class\nsame-class neighbours {found.neighbours:.1f}% (chance {100 / len(names):.0f}%)\n"
            f"silhouette {found.silhouette:.3f}"
        )
        right.set_title(f"{title}, by k-means cluster\nadjusted mutual information {found.mutual_information:.3f}\n")
        for group, name in enumerate(names):
            look: dict[str, Any] = {"s": 7, "linewidths": 0, "marker": MARKERS[group]}
            of_class, of_cluster = (stage.points[each == group].T for each in (stage.classes, stage.clusters))
            handles[short(name)] = left.scatter(*of_class, color=COLOURS[group % len(COLOURS)], **look)
            right.scatter(*of_cluster, color=colormaps["viridis"](group / (len(names) - 1)), **look)
        for axes in (left, right):
            axes.set_axis_off()
    legend(figure, handles)
