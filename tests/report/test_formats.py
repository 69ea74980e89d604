import csv
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from PIL import Image

from tests.report.made import paper_grid, record, report, table, text

AWKWARD = r"a_b&c%d#e<i>f|g$h$\x{y}~^*z*[l](m)`q`"
NAMES = [AWKWARD, "=SUM(A1)", "[first", "_under", "<script>alert(1)</script>", "Müller 鸟"]
needs_latex = pytest.mark.skipif(not shutil.which("pdflatex") or not shutil.which("pdftotext"), reason="needs pdflatex")


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.links, self.texts = set(), [], []
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture
def awkward():
    for label in ["dn4", *NAMES]:
        for k in (1, 3):
            record(label, k=k, data=f"={AWKWARD}", note="two\n\nlines & more", protocol="my #1.toml")


def compiled(folder, name):
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", name]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace", check=False)
    assert done.returncode == 0, done.stdout[-2000:]
    assert "Float too large" not in done.stdout
    return subprocess.check_output(["pdftotext", "-layout", f"{name}.pdf", "-"], cwd=folder, text=True)


@pytest.mark.usefixtures("awkward")
@pytest.mark.filterwarnings("ignore:Glyph")
def test_names_stay_text_in_the_page_which_needs_no_other_file():
    page = Page((report(plots=3) / "report.html").read_text(encoding="utf-8"))
    assert set(NAMES) <= set(page.texts)
    assert page.tags.isdisjoint({"script", "i"})
    assert "img" in page.tags
    assert all(link.startswith(("#", "data:")) for link in page.links)


@pytest.mark.usefixtures("awkward")
def test_names_stay_text_in_markdown():
    source = (report() / "report.md").read_text(encoding="utf-8")
    page = Page(MarkdownIt().enable(["table", "strikethrough"]).render(source))
    assert set(NAMES) <= set(page.texts)
    assert page.tags.isdisjoint({"script", "i", "em", "a", "code"})


@pytest.mark.usefixtures("awkward")
def test_names_stay_text_in_csv():
    folder = report()
    for path in folder.rglob("*.csv"):
        with path.open(encoding="utf-8", newline="") as file:
            assert not [field for row in csv.reader(file) for field in row if field.startswith("=")]
    with (folder / "cells.csv").open(encoding="utf-8", newline="") as file:
        assert {AWKWARD, "'=SUM(A1)"} <= {row["method"] for row in csv.DictReader(file)}


@pytest.mark.usefixtures("awkward")
def test_names_are_escaped_for_latex():
    source = (report() / "report.tex").read_text(encoding="utf-8")
    assert r"a\_b\&c\%d\#e\textless{}i\textgreater{}f\textbar{}g\$h\$\textbackslash{}x\{y\}" in source
    assert "\n{[}first & " in source
    assert "Müller (U+9E1F)" in source


@needs_latex
@pytest.mark.usefixtures("awkward")
def test_names_stay_text_in_a_pdf():
    printed = compiled(report(), "report")
    assert all(part in printed for part in ["b&c%d#e<i>f|g$h$", "=SUM(A1)", "[first", "<script>"])


@needs_latex
def test_the_papers_report_compiles_and_a_table_needs_only_booktabs():
    paper_grid(seeds=range(2), episodes=20)
    for number in range(90):
        record(f"method{number}", data="own", episodes=20)
    folder = report(plots=1)
    assert "(continued)" in compiled(folder, "report")
    paper = r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{tables/table2-fast}\end{document}"
    (folder / "paper.tex").write_text(paper)
    assert f"{float(table('table2-fast')[1]['cub, 5-shot, accuracy']):.2f}" in compiled(folder, "paper")


def test_a_latex_table_is_the_golden_one():
    for label, accuracy in [("dn4", 50), ("mine", 60)]:
        made = record(label, data="own", episodes=4)
        counts = [accuracy + step for step in (-3, 0, 1, 2)]
        made.model_copy(update={"correct": counts}).write(Path(f"runs/records/{made.key}.json"))
    report()
    assert text("own-fast-test", "tex") == Path(__file__).with_name("golden.tex").read_text()


def test_each_kind_of_plot_is_drawn_and_those_left_out_are_counted():
    for label in ("dn4", "ldca"):
        record(label, data="mini-imagenet", test_on="cub")
        for k in (1, 5):
            record(label, data="own", k=k)
    folder = report(plots=20)
    kinds = {path.stem.split("-fast-")[1].removeprefix("test-").split("-")[0] for path in folder.glob("plots/*.pdf")}
    assert kinds == {"k", "transfer", "differences", "published", "curves"}
    assert all(len(Image.open(path).getcolors(1 << 24)) > 20 for path in folder.glob("plots/*.png"))
    assert "Plots left out: 7." in (report(plots=0) / "report.md").read_text()
