"""GitHub's Markdown."""

import re
from collections.abc import Iterable, Iterator

from fsbench.report.document import Entry, Report, Table

ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}


def escape(text: str) -> str:
    marked = re.sub(r"[\\`*_\[\]|#~$]", r"\\\g<0>", " ".join(text.split()))
    return re.sub(r"[&<>]", lambda found: ENTITIES[found[0]], marked)


def table_text(table: Table, level: int = 1) -> str:
    lines = [
        f"{'#' * level} {escape(table.title)}\n",
        _line(escape(header.full_title) for header in table.headers),
        _line("---:" if header.fields else "---" for header in table.headers),
        *(_line(map(_entry, row)) for row in table.rows),
        "",
        " ".join(map(escape, table.notes)),
    ]
    return "\n".join(lines) + "\n"


def report_text(report: Report) -> str:
    return "\n".join(_parts(report))


def _parts(report: Report) -> Iterator[str]:
    yield "# Few-shot results\n"
    yield " ".join(map(escape, report.notes)) + "\n"
    for section in report.sections:
        yield f"## {escape(section.title)}\n"
        yield from (table_text(table, level=3) for table in section.tables)
        for plot in section.plots:
            title = escape(plot.title)
            yield f"### {title}\n\n![{title}](plots/{plot.name}.png)\n\n{escape(plot.caption)}\n"


def _line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _entry(entry: Entry) -> str:
    return f"**{escape(entry.text)}**" if entry.bold else escape(entry.text)
