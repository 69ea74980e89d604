"""What a reader must be told with any table of these cells."""

from collections.abc import Iterator, Sequence

from fsbench.data.identity import SPLIT_WORDS
from fsbench.errors import some
from fsbench.records.schema import Cell
from fsbench.report.rows import with_changes
from fsbench.report.scores import is_for_one_shot, without_factors

NAMED_AT_MOST = 20


def heading(cells: Sequence[Cell]) -> str:
    """For cells of one episode shape and one training data set."""
    spec, source = cells[0].episodes, next((cell.training.data for cell in cells if cell.training), None)
    tested = list(dict.fromkeys(cell.test_data.title for cell in cells))
    transfer = f", trained on {source.title}" if source and [source.title] != tested else ""
    if source is None:
        imported = cells[0].imported
        transfer = f", trained on {imported.trained_on} by other code" if imported else ", with weights from other code"
    return f"{spec.way}-way accuracy (%) on the {SPLIT_WORDS[spec.split]} classes of {', '.join(tested)}{transfer}"


def protocol_of(cell: Cell) -> str:
    """The training's protocol, with every change to it and to the test's."""
    trained_under = cell.training.protocol if cell.training else cell.protocol
    changes = (cell.training.changes if cell.training else {}) | cell.changes
    name = with_changes(trained_under, without_factors(changes))
    return name if trained_under == cell.protocol else f"{name}, tested under {cell.protocol}"


def conditions(cells: Sequence[Cell], protocol: str) -> list[str]:
    return list(dict.fromkeys(_conditions(cells, protocol)))


def _conditions(cells: Sequence[Cell], protocol: str) -> Iterator[str]:
    spec = cells[0].episodes
    yield from (f"Data: {cell.test_data.describe()}." for cell in cells)
    yield (
        f"Protocol: {protocol}. Mean and 95% confidence interval (Student's t) over n = {spec.count:,} {spec.way}-way "
        f"episodes of {spec.queries} queries a class, the same for every method."
    )
    remarks: dict[str, dict[str, None]] = {}
    for cell in cells:
        if training := cell.training:
            if training.data.identity != cell.test_data.identity:
                yield f"Training data: {training.data.describe()}."
            kind = f"{training.episodes.shot}-shot model" if is_for_one_shot(training) else "model"
            yield f"Training: {training.images:,} images a {kind}."
            for remark in training.remarks:
                remarks.setdefault(remark, {})[cell.method.label] = None
        elif imported := cell.imported:
            yield (
                f"Imported: {cell.method.label} was trained on {imported.trained_on} and tested on these episodes by "
                f"other code, so its budget and results are unchecked{f'; {imported.note}' * bool(imported.note)}."
            )
        else:
            yield "These weights were trained by other code, on data that the file does not name."
    yield from (f"{some(list(labels), NAMED_AT_MOST)}: {remark}." for remark, labels in remarks.items())
    for cell in cells:
        yield from (f"Note: {finding.summary}" for finding in cell.findings)
    if guessed := dict.fromkeys(cell.method.name for cell in cells if cell.method.fidelity == "reconstructed"):
        yield f"Reconstructed from incomplete descriptions: {some(list(guessed), NAMED_AT_MOST)}."
    if any(cell.method.transductive for cell in cells):
        yield "† Transductive: it sees an episode's queries together."
