"""CSV files as people save them."""

import csv
from collections.abc import Iterator, Sequence
from io import StringIO

from fsbench.errors import UsageError

Row = tuple[int, dict[str, str]]


def read_table(table: str, content: bytes, *choices: Sequence[str], mend: str = "Add one.") -> Iterator[Row]:
    """Each line's number and cells, in the first choice of columns that the header has. `table` names the file."""
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UsageError(f"{table} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    try:
        for delimiter in ",;\t":
            reader = csv.reader(StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
            for header in map(_as_header, reader):  # A title may stand above the header.
                if columns := next((choice for choice in choices if set(choice) <= set(header)), None):
                    yield from _body(table, header, columns, ((reader.line_num, row) for row in reader))
                    return
    except csv.Error as error:
        raise UsageError(f"{table} cannot be read as CSV: {error}.") from error
    wanted = ", or ".join(" and ".join(choice) for choice in choices)
    raise UsageError(f"{table} has no header with the columns {wanted}. {mend}")


def _as_header(row: list[str]) -> list[str]:
    return ["".join(filter(str.isalnum, cell.lower())) for cell in row]


def _body(
    table: str, header: list[str], columns: Sequence[str], rows: Iterator[tuple[int, list[str]]]
) -> Iterator[Row]:
    if twice := [column for column in columns if header.count(column) > 1]:
        raise UsageError(f"{table} has two {twice[0]} columns. Keep one.")
    for line, row in rows:
        cells = [cell.strip() for cell in row]
        if not any(cells) or _as_header(row) == header:
            continue
        if any(cells[len(header) :]):
            raise UsageError(
                f"{table}, line {line} has more cells than the header. Put quotes round a cell with a comma."
            )
        found = dict(zip(header, cells, strict=False))
        if empty := [column for column in columns if not found.get(column)]:
            raise UsageError(f"{table}, line {line} lacks its {empty[0]}. Fill it in, or remove the line.")
        if len("".join(found[column] for column in columns).splitlines()) > 1:
            raise UsageError(f"{table} has a cell that runs over several lines, to line {line}. Close its quote.")
        yield line, {column: found[column] for column in columns}
