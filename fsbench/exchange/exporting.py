"""Write test episodes as image names."""

from collections.abc import Iterable, Mapping
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field, PositiveInt

from fsbench.arguments import Arguments, Changes, Place, Several, Text, UserPath
from fsbench.data import catalog
from fsbench.data.audit import audit_test
from fsbench.data.episodes import Episodes, images_of, line_up
from fsbench.errors import UsageError
from fsbench.exchange.schema import Episode, EpisodeFile, EpisodeSet
from fsbench.protocols import load_protocol
from fsbench.storage import write_whole


class _Request(Arguments):
    dataset: Text
    out: UserPath
    shots: Several[PositiveInt] = Field(min_length=1)
    way: int = Field(ge=2)
    protocol: Text
    settings: Changes = Field(default={})
    pixels: UserPath | None = None


def export_episodes(
    dataset: Place,
    out: Place,
    *,
    shots: int | str | Iterable[int] = (1, 5),
    way: int = 5,
    protocol: Place = "fast",
    settings: Mapping[str, Any] | None = None,
    pixels: Place | None = None,
) -> Path:
    """Write the test episodes of `run`, and return `out`. The arguments are those of `fsbench episodes export`."""
    request = _Request.checked(locals())
    for path, suffix in [(request.out, ".json"), (request.pixels, ".npz")]:
        if path and path.suffix.lower() != suffix:
            raise UsageError(f"{path} must end in {suffix}.")
    chosen = load_protocol(request.protocol, request.settings)
    data = catalog.open_dataset(request.dataset, may_download=True)
    tests = [Episodes.of_test(data, chosen.settings.test, request.way, shot) for shot in request.shots]
    file = EpisodeFile(
        format_version=EpisodeFile.FORMAT,
        data=data.info,
        protocol=chosen.name,
        changes=chosen.test_changes,
        findings=audit_test(None, data, chosen.settings.test.split),
        tests=[EpisodeSet(spec=test.spec, digest=test.digest, episodes=_named(test)) for test in tests],
    )
    write_whole(request.out, file.model_dump_json().encode() + b"\n")
    if request.pixels:
        numbers = images_of(tests)
        np.savez(buffer := BytesIO(), names=data.file_names[numbers], pixels=data.images(numbers))
        write_whole(request.pixels, buffer.getvalue())
    return request.out


def _named(test: Episodes) -> list[Episode]:
    episodes, names, spec = [], test.data.file_names, test.spec
    for number, drawn in enumerate(test.drawn):
        images, labels = line_up(drawn, spec.shot)
        episodes.append(
            Episode(
                id=f"{spec.shot}shot-{test.digest[:8]}-{number}",
                classes=test.data.classes_of(drawn[:, 0]),
                support=names[drawn[:, : spec.shot]].tolist(),
                query=names[images[spec.way * spec.shot :]].tolist(),
                labels=labels.tolist(),
            )
        )
    return episodes
