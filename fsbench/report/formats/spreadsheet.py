"""CSV, with numbers as numbers."""

import csv
from collections.abc import Iterable, Iterator, Mapping, Sequence
from io import StringIO
from typing import Any

from fsbench.report.document import Entry, Header, Table


def table_text(table: Table) -> str:
    titles = [
        f"{header.full_title}, {field}" if len(header.fields) > 1 else header.full_title
        for header in table.headers
        for field in header.fields or [""]
    ]
    rows = ([value for pair in zip(table.headers, row, strict=True) for value in _values(*pair)] for row in table.rows)
    return _text([titles, *rows])


def rows_text(rows: Sequence[Mapping[str, Any]]) -> str:
    return _text([rows[0], *(row.values() for row in rows)])


def _values(header: Header, entry: Entry) -> Iterator[Any]:
    if not header.fields:
        yield entry.text if entry.numbers is None else None
    yield from ((entry.numbers or {}).get(field) for field in header.fields)


def _text(rows: Iterable[Iterable[Any]]) -> str:
    buffer = StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(map(_field, row) for row in rows)
    return buffer.getvalue()


def _field(value: Any) -> Any:
    if isinstance(value, float):
        return f"{value:.10g}"  # The last digits depend on the order of a sum.
    if isinstance(value, str):
        text = " ".join(value.splitlines())
        return f"'{text}" if text.lstrip().startswith(tuple("=+-@")) else text  # Or it would be taken for a formula.
    return value
