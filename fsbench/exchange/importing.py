"""Other code's results on exported episodes become records."""

import re
from datetime import UTC, datetime
from pathlib import Path

from pydantic import Field

from fsbench import progress
from fsbench.arguments import Arguments, Place, Seed, UserPath
from fsbench.data.catalog import RESERVED, added_names, canonical
from fsbench.errors import UsageError, some
from fsbench.exchange.counts import read_counts
from fsbench.exchange.schema import EpisodeFile, EpisodeSet
from fsbench.options import NAME
from fsbench.records.schema import Cell, Imported, MethodInfo, Record
from fsbench.storage import DamagedError, digest


class _Request(Arguments):
    episodes: UserPath
    results: UserPath
    name: str
    trained_on: str | None = Field(default=None, min_length=1)
    seed: Seed
    transductive: bool
    note: str | None = None
    out: UserPath


def import_results(
    episodes: Place,
    results: Place,
    name: str,
    *,
    trained_on: str | None = None,
    seed: int = 0,
    transductive: bool = False,
    note: str | None = None,
    out: Place = "runs",
) -> list[Path]:
    """Store a record for each shot, and return their paths. The arguments are those of `fsbench episodes import`."""
    request = _Request.checked(locals())
    if not re.fullmatch(NAME, request.name):
        raise UsageError(f"'{name}' cannot name a row. Use letters, digits and _ . + - only, and --note for more.")
    file = _read_episodes(request.episodes)
    if trained_on and canonical(trained_on) not in {*RESERVED.values(), *added_names(), file.data.identity.name}:
        progress.say(f"No data set here is named {trained_on}, so this row may get a table of its own.")
    spec, ids = file.tests[0].spec, {episode.id for test in file.tests for episode in test.episodes}
    counts = read_counts(request.results, ids, queries=spec.way * spec.queries)
    records = []
    for test in file.tests:
        missing = [episode.id for episode in test.episodes if episode.id not in counts]
        if len(missing) == test.spec.count:
            progress.say(f"{request.results} has no {test.spec.shot}-shot results.")
        elif missing:
            raise UsageError(f"{request.results} lacks these episodes, and a row needs all: {some(missing, 3)}.")
        else:
            records.append(_record(request, file, test, [counts[episode.id] for episode in test.episodes]))
    paths = [Record.path_for(request.out, record.cell, record.key) for record in records]
    for record, path in zip(records, paths, strict=True):
        record.write(path)
    return paths


def _read_episodes(path: Path) -> EpisodeFile:
    try:
        return EpisodeFile.parse(path.read_bytes(), path)
    except DamagedError as error:
        raise UsageError(f"{path} is not what `fsbench episodes export` wrote ({error.reason}).") from error


def _record(request: _Request, file: EpisodeFile, test: EpisodeSet, correct: list[int]) -> Record:
    name, trained_on = request.name, canonical(request.trained_on or file.data.identity.name)
    cell = Cell(
        method=MethodInfo(
            name=name, label=name, options={}, source_digest="", fidelity="unstated", transductive=request.transductive
        ),
        training=None,
        weights_digest="",
        protocol=file.protocol,
        changes=file.changes,
        test_data=file.data,
        episodes=test.spec,
        k=None,
        findings=file.findings,
        imported=Imported(trained_on=trained_on, seed=request.seed, note=request.note),
    )
    return Record(
        format_version=Record.FORMAT,
        key=digest(cell, correct),
        cell=cell,
        weights_file="",
        episodes_digest=test.digest,
        correct=correct,
        seconds=0,
        environment={},
        created=datetime.now(UTC),
    )
