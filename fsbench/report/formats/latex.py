"""booktabs tables for pdflatex."""

import unicodedata
from collections.abc import Iterable, Iterator

from fsbench.report.document import MISSING, Entry, Header, Plot, Report, Table

ROWS_ON_A_PAGE = 40
SPELLINGS = {
    **{sign: f"\\{sign}" for sign in "#$%&_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*"},  # After a row's end, these would be its arguments.
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\symbol{34}}",
    "±": r"$\pm$",
    "†": r"\dag{}",
    MISSING.text: r"\textendash{}",
}
ACCENTS = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327"
PREAMBLE = r"""\documentclass{article}
\usepackage[margin=15mm]{geometry}
\usepackage{booktabs}
\usepackage{graphicx}
\begin{document}
"""


def escape(text: str) -> str:
    spelled = "".join(map(_character, unicodedata.normalize("NFC", " ".join(text.split()))))
    return spelled.replace("--", "-{}-").replace("--", "-{}-")


def table_text(table: Table) -> str:
    """A float for each page's worth of rows. It needs booktabs, and with graphicx it shrinks to the page's width."""
    return "".join(_floats(table))


def report_text(report: Report) -> str:
    floats = [*(each for table in report.tables for each in _floats(table)), *map(_figure, report.plots)]
    notes = "".join(f"{escape(note)}\n" for note in report.notes) + "\\clearpage\n"
    return PREAMBLE + notes + "".join(f"{each}\\clearpage\n" for each in floats) + "\\end{document}\n"


def _figure(plot: Plot) -> str:
    picture = rf"\includegraphics[width=\linewidth,height=0.85\textheight,keepaspectratio]{{plots/{plot.name}.pdf}}"
    caption = rf"\caption{{{escape(plot.title)}. {escape(plot.caption)}}}"
    return "\n".join([r"\begin{figure}[p]", r"\centering", picture, caption, r"\end{figure}", ""])


def _floats(table: Table) -> Iterator[str]:
    size = ROWS_ON_A_PAGE // (3 if any(header.wrap for header in table.headers) else 1)
    for start in range(0, len(table.rows), size):
        is_last = start + size >= len(table.rows)
        page = table._replace(rows=table.rows[start : start + size], notes=table.notes if is_last else [])
        yield "".join(f"{line}\n" for line in _float(page, continued=start > 0))


def _float(table: Table, continued: bool) -> Iterator[str]:
    yield r"\begin{table*}[tp]"
    yield r"\centering"
    yield rf"\caption{{{escape(table.title)}{' (continued)' * continued}}}"
    if not continued:
        yield rf"\label{{tab:{table.name}}}"
    yield r"\smallskip\small"
    yield r"\providecommand{\resizebox}[3]{#3}"
    yield r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
    yield rf"\begin{{tabular}}{{{''.join('r' if header.fields else 'l' for header in table.headers)}}}"
    yield r"\toprule"
    yield from _groups(table)
    yield _line(escape(header.title) for header in table.headers)
    yield r"\midrule"
    yield from (_line(map(_entry, table.headers, row, strict=True)) for row in table.rows)
    yield r"\bottomrule"
    yield r"\end{tabular}}"
    if table.notes:
        yield r"\par\smallskip\parbox{\linewidth}{\footnotesize"
        yield from map(escape, table.notes)
        yield "}"
    yield r"\end{table*}"


def _groups(table: Table) -> Iterator[str]:
    if groups := table.groups():
        yield _line(rf"\multicolumn{{{span}}}{{c}}{{{escape(title)}}}" for title, span in groups)
        first = 1
        for title, span in groups:
            if title:
                yield rf"\cmidrule(lr){{{first}-{first + span - 1}}}"
            first += span


def _line(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def _entry(header: Header, entry: Entry) -> str:
    text = escape(entry.text).replace("-", "$-$") if entry.numbers else escape(entry.text)
    if header.wrap:
        width = max([header.wrap, *map(len, entry.text.split())])  # TeX cannot break a setting's name.
        return rf"\parbox[t]{{{width / 2}em}}{{\raggedright {text}\strut}}"
    return rf"\textbf{{{text}}}" if entry.bold else text


def _character(sign: str) -> str:
    """pdflatex stops at a character that its fonts lack, so such a one shows as its code point."""
    if sign in SPELLINGS:
        return SPELLINGS[sign]
    parts = unicodedata.normalize("NFD", sign)
    accented = sign < "\u0180" and parts[0].isascii() and parts[-1] in ACCENTS
    return sign if " " <= sign <= "~" or accented or sign in "ßØøÆæŒœŁł" else f"(U+{ord(sign):04X})"
