"""fsbench descriptors"""

from typing import Annotated

from typer import Option

from fsbench.cli import flags
from fsbench.cli.output import show, show_tables
lazy from fsbench.report.document import Entry, Header, Table
lazy from fsbench.usage.descriptors import analyse_descriptors


def descriptors(
    weights: flags.Weights,
    dataset: flags.Dataset,
    out: flags.Picture,
    split: Annotated[str, Option(metavar="NAME", help="train, val or test.")] = "val",
    way: Annotated[int, Option(metavar="N", help="How many classes, up to 10.")] = 5,
    seed: Annotated[int, Option(metavar="N", help="Chooses the classes, images and descriptors.")] = 0,
    plugins: flags.Plugins = None,
    device: flags.Device = "auto",
) -> None:
    """Cluster a model's descriptors, before and after LDCA's context, and measure how classes separate."""
    stages = analyse_descriptors(
        weights, dataset, out, split=split, way=way, seed=seed, plugins=plugins or [], device=device
    )
    titles = ["Same-class neighbours (%)", "Silhouette", "Mutual information"]
    headers = [Header("Stage"), *(Header(title, fields=[title]) for title in titles)]
    rows = [
        list(
            map(Entry, [title, f"{found.neighbours:.1f}", f"{found.silhouette:.3f}", f"{found.mutual_information:.3f}"])
        )
        for title, found in stages.items()
    ]
    show_tables([Table("descriptors", "Separation of the classes", headers, rows, ["Higher is better in each."])])
    show(str(out))
