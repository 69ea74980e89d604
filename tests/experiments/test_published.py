import re

from fsbench.experiments import load_experiments
from fsbench.experiments.published import TITLES, figures_of

PAIR = re.compile(r"(\d\d\.\d\d)\D+?(\d\.\d\d)")
DATA = ["dogs", "cars", "cub"]


def ours():
    figures = [figure for experiment in load_experiments(["all"]) for figure in figures_of(experiment)]
    return {
        (f.table, TITLES[f.method], f.k * (f.method == "ldca") if f.k else 0, f.test_on, f.shot): f for f in figures
    }


def title(printed):
    name = re.split(r" ?[\[(]", printed)[0].removeprefix("our ").replace(" .", " et al.")
    return "ProtoNet" if name.startswith("Proto") else name


def test_every_table_is_whole():
    tables = [name for name, *_ in ours()]
    assert [tables.count(name) for name in ("table1", "table2", "table3")] == [21 * 2, 9 * 6 - 2, 5 * 6]


def test_every_figure_is_the_papers(reference):
    lines = [line.split("\t") for line in (reference / "ldca-paper.txt").read_text(encoding="utf-8").splitlines()]
    printed = {}
    for name, _, *cells in (line for line in lines if len(line) > 3 and line[1].startswith("Conv4")):
        table, data = ("table1", ["mini-imagenet"]) if len(cells) == 2 else ("table2", DATA)
        k = int(name[-2]) if "k=" in name else 0
        printed |= {(table, title(name), k, data[n // 2], (1, 5)[n % 2]): cell for n, cell in enumerate(cells)}
    (methods,) = (line[2:] for line in lines if line[0] == "Dataset")
    for n, line in enumerate(line for line in lines if len(line) == 7 and line[1].startswith("5-way")):
        printed |= {
            ("table3", title(m), 0, DATA[n // 2], int(line[1][6])): c for m, c in zip(methods, line[2:], strict=True)
        }
    figures = {place: tuple(map(float, PAIR.search(cell).groups())) for place, cell in printed.items() if cell != "-"}
    assert figures == {place: (figure.accuracy, figure.ci95) for place, figure in ours().items()}
