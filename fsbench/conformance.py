"""The checks that a method's declaration calls for. Every built-in method passes them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from pydantic import Field
from torch import Tensor

from fsbench import progress
from fsbench.arguments import Arguments, Paths, Place, Text
from fsbench.data.catalog import open_dataset
from fsbench.data.episodes import Episodes, line_up
from fsbench.data.store import Dataset
from fsbench.engine.batches import divide, to_input
from fsbench.engine.checkpoints import load, write_checkpoint
from fsbench.engine.course import Course, plan_course
from fsbench.engine.devices import seeded
from fsbench.engine.evaluation import evaluate, scores_of
from fsbench.engine.faults import Fault, blaming
from fsbench.engine.feed import Feed
from fsbench.engine.rehearsal import rehearse_test, rehearse_training
from fsbench.engine.training import train
from fsbench.errors import UsageError
from fsbench.method import LocalDescriptorMethod, Method
from fsbench.nn.descriptors import sampling
from fsbench.options import parse_method
from fsbench.plugins import load_plugin
from fsbench.protocols import load_protocol
from fsbench.registry import MethodSpec

CPU = torch.device("cpu")
WAY, SHOT = 3, 2
SETTINGS = {"train.shift": 1, "val.episodes": 0, "test.split": "val"}
TEST = {"test.episodes": 60, "test.queries": 8}
BUDGETS, GAIN = (40, 300, 1000), 8


class _Request(Arguments):
    method: str
    plugins: Paths = Field(default=[])
    dataset: Text


def check_method(
    method: str, *, plugins: Place | Iterable[Place] = (), dataset: Place = "glyphs", quiet: bool = False
) -> list[str]:
    """Check a method, such as "cosine:scale=20", on the CPU. Return what holds, or raise at the first fault."""
    request = _Request.checked({"method": method, "plugins": plugins, "dataset": dataset})
    passed = []
    with progress.silenced(quiet):
        for plugin in request.plugins:
            load_plugin(plugin)
        spec = MethodSpec.shaped(*parse_method(request.method), way=WAY, shot=SHOT)
        for statement in _statements(_Subject(spec, open_dataset(request.dataset))):
            progress.say(f"Passed: {statement}")
            passed.append(statement)
    return passed


@dataclass(frozen=True)
class _Subject:
    spec: MethodSpec
    data: Dataset

    def course(self, steps: int = 4) -> Course:
        protocol = load_protocol("fast", SETTINGS | TEST | {"train.steps": steps})
        return plan_course(self.spec, self.data, protocol, seed=0, way=WAY, shot=SHOT)

    @cached_property
    def test(self) -> Episodes:
        return Episodes.of_test(self.data, self.course().settings.test, WAY, SHOT)

    @cached_property
    def warm(self) -> Method:
        """Untrained, but with real BatchNorm statistics, which would otherwise pass for learning."""
        course = self.course()
        with seeded(0, CPU), torch.no_grad():
            method, feed = course.method.build(), Feed(course, CPU)
            for number in range(20):
                method.embed(feed.images(number))
        return method.eval()

    def images(self) -> Tensor:
        """An episode's support images, and four queries."""
        numbers = line_up(self.test.draw(0), SHOT)[0][: WAY * SHOT + 4]
        return to_input(torch.from_numpy(self.data.images(numbers)))

    def episode(self, method: Method, images: Tensor | None = None) -> tuple[Tensor, Tensor]:
        with seeded(0, CPU), torch.no_grad():
            return divide(method.embed(self.images() if images is None else images), WAY, SHOT)

    def accuracy(self, method: Method) -> float:
        return 100 * float(evaluate(method, [self.test], CPU)[0].mean()) / (WAY * self.test.spec.queries)


def _statements(subject: _Subject) -> Iterator[str]:
    course, traits = subject.course(), subject.spec.entry.cls.traits
    rehearse_test(course.method, subject.test, [course.method.k], CPU)
    rehearse_training(course, CPU)
    yield "Its features, scores and loss have the right shapes."
    checks: list[tuple[Callable[[_Subject], str], bool]] = [
        (_queries_alone, not traits.transductive),
        (_class_order, traits.ignores_class_order),
        (_shared_search, subject.warm.shares_search and subject.spec.k is not None),
        (_sampling, isinstance(subject.warm, LocalDescriptorMethod)),
        (_nan, True),
        (_repeats, True),
        (_learns, True),
    ]
    for check, applies in checks:
        if applies:
            with blaming(subject.spec), progress.silenced(True):
                statement = check(subject)
            yield statement


def _scores(method: Method, support: Tensor, query: Tensor) -> Tensor:
    with seeded(0, CPU):
        return scores_of(method, support.contiguous(), query, ks=())[0].detach()


def _agree(found: Tensor, expected: Tensor) -> bool:
    """Up to rounding, which depends on the scores' size, where a label depends on their spread."""
    return bool((found - expected).abs().max() <= 1e-2 * expected.std(1).mean() + 2e-5 * expected.abs().max())


def _queries_alone(subject: _Subject) -> str:
    method = subject.warm
    support, query = subject.episode(method)
    if not _agree(torch.cat([_scores(method, support, each[None]) for each in query]), _scores(method, support, query)):
        raise Fault(
            "score", "a query's scores depend on the others. Declare traits = fsbench.Traits(transductive=True)."
        )
    return "A query's scores do not depend on the other queries."


def _class_order(subject: _Subject) -> str:
    method, order = subject.warm, [2, 0, 1]
    support, query = subject.episode(method)
    if not _agree(_scores(method, support[order], query), _scores(method, support, query)[:, order]):
        mend = "Mend that, or declare traits = fsbench.Traits(ignores_class_order=False)."
        raise Fault("score", f"its scores depend on the order of the classes. {mend}")
    return "Permuting the classes permutes the scores."


def _shared_search(subject: _Subject) -> str:
    method, ks = subject.warm, [1, 3, 7]
    support, query = subject.episode(method)
    for k, together in zip(ks, scores_of(method, support, query, ks), strict=True):
        alone = subject.course().method.changed(k=k).build().eval()
        alone.load_state_dict(method.state_dict())
        if not _agree(together, _scores(alone, support, query)):
            raise Fault("score_each_k", f"among several ks, k = {k} gets other scores than it does alone.")
    return "One search gives each k its own scores."


def _sampling(subject: _Subject) -> str:
    method, draws = subject.warm, 200
    support, query = subject.episode(method)
    exact = _scores(method, support, query[:1])
    with seeded(0, CPU), sampling(max(1, query.shape[1] // 4)):
        estimates = torch.stack([scores_of(method, support, query[:1], ks=())[0] for _ in range(draws)])
    if ((estimates.mean(0) - exact).abs() > 5 * estimates.std(0) / draws**0.5 + 1e-5 * exact.abs()).any():
        raise Fault(
            "score", "sampled descriptors bias its scores. Multiply their sum by the factor that `sampled` gives."
        )
    return "Sampled descriptors estimate its scores without bias."


def _nan(subject: _Subject) -> str:
    images = subject.images()
    images[-1] = torch.nan
    if _scores(subject.warm, *subject.episode(subject.warm, images))[-1].isfinite().all():
        raise Fault("score", "an image of NaN gets finite scores, so a training that diverges would go unseen.")
    return "NaN in an image reaches its scores."


def _repeats(subject: _Subject) -> str:
    course = subject.course()
    (first, training), (second, _) = (train(course, CPU) for _ in range(2))
    if not all(map(torch.equal, first.state_dict().values(), second.state_dict().values(), strict=True)):
        raise Fault("__init__", "one seed gives two sets of weights. Draw random numbers from torch's generator only.")
    with TemporaryDirectory() as folder:
        write_checkpoint(path := Path(folder, "weights.safetensors"), course.method, first, training, seen={})
        before, after = (_scores(each, *subject.episode(each)) for each in (first.eval(), load(path)))
    if not torch.equal(before, after):
        raise Fault("__init__", "saving changes its scores. Keep all that it learns in parameters or buffers.")
    return "One seed gives one set of weights, and saving them changes no score."


def _learns(subject: _Subject) -> str:
    before = subject.accuracy(subject.warm)
    if before > 100 - 2 * GAIN:
        raise UsageError(
            f"it has {before:.0f}% untrained, so {subject.data.name} cannot show learning. Use harder images."
        )
    for steps in BUDGETS:
        course = subject.course(steps)
        after = subject.accuracy(train(course, CPU)[0])
        change = f"{course.images:,} images take it from {before:.0f}% to {after:.0f}% on validation classes"
        if after >= before + GAIN:
            return f"It learns: {change}."
    raise Fault("loss", f"it does not learn: {change}. Look for a detached gradient, or scores on a poor scale.")
