"""From records to a report's files."""

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from pydantic import Field, NonNegativeInt

from fsbench.arguments import Arguments, Paths, Place, Several, Text, UserPath
from fsbench.experiments import REFERENCE, Experiment, load_experiments
from fsbench.options import parse_method
from fsbench.records.folder import read_records
from fsbench.records.schema import Record
from fsbench.report.contents import compose
from fsbench.report.document import Report
from fsbench.report.folder import write_files
from fsbench.report.formats import html, latex, markdown, spreadsheet
from fsbench.report.plots.style import render_all
from fsbench.report.rows import cell_row
from fsbench.report.scores import records_in, sort_records

PAGE = "report.html"
MOST_PLOTS = 20


class _Request(Arguments):
    records: Paths = Field(min_length=1)
    out: UserPath
    experiments: Several[Text]
    reference: str
    plots: NonNegativeInt


def write_report(
    records: Place | Iterable[Place] = "runs",
    out: Place = "runs/report",
    *,
    experiments: Place | Iterable[Place] = (),
    reference: str = REFERENCE,
    plots: int = MOST_PLOTS,
) -> Path:
    """Write tables, plots and verdicts, and return the page's path. The arguments are those of `fsbench report`."""
    request = _Request.checked(locals())
    parse_method(reference)
    chosen = load_experiments([*request.experiments, "all"])
    write(read_records(request.records), request.out, chosen, request.reference, request.plots)
    return request.out / PAGE


def write(
    records: Sequence[Record],
    out: Path,
    experiments: Sequence[Experiment],
    reference: str = REFERENCE,
    most_plots: int = MOST_PLOTS,
    current: Collection[str] = (),
) -> Report:
    study = sort_records(records, current)
    report = compose(study, experiments, reference, most_plots)
    drawn = render_all(report.plots)
    texts = {
        PAGE: html.report_text(report, {name: files["png"] for name, files in drawn.items()}),
        "report.md": markdown.report_text(report),
        "report.tex": latex.report_text(report),
        "cells.csv": spreadsheet.rows_text([cell_row(r, r.weights_file, reused=True) for r in records_in(study)]),
    }
    for table in report.tables:
        for suffix, form in {"md": markdown, "tex": latex, "csv": spreadsheet}.items():
            texts[f"tables/{table.name}.{suffix}"] = form.table_text(table)
    pictures = {f"plots/{name}.{suffix}": content for name, files in drawn.items() for suffix, content in files.items()}
    write_files(out, {name: text.encode() for name, text in texts.items()} | pictures)
    return report
