"""From a request to checked jobs."""

from collections.abc import Iterator
from itertools import product

from fsbench import progress
from fsbench.data import catalog
from fsbench.data.audit import Finding, Seen, audit_test
from fsbench.data.episodes import Episodes
from fsbench.engine.checkpoints import Checkpoint, read_checkpoint
from fsbench.engine.course import plan_course
from fsbench.engine.devices import choose_device
from fsbench.errors import UsageError
from fsbench.options import parse_method
from fsbench.plugins import load_plugin
from fsbench.protocols import load_protocol
from fsbench.registry import MethodSpec
from fsbench.runner.cells import Setup
from fsbench.runner.executors import slurm
from fsbench.runner.job import Job
from fsbench.runner.request import Request
from fsbench.runner.task import Task


def plan_jobs(request: Request) -> list[Job]:
    # The cheap checks come first: preparing the data may take minutes.
    protocol = load_protocol(request.protocol, request.settings)
    if request.executor == "slurm":
        slurm.check(request)
    device = choose_device("cpu" if request.executor == "slurm" else request.device)  # A login node has no GPU.
    for plugin in request.plugins:
        load_plugin(plugin)
    given = _given_checkpoint(request) if request.weights else None
    methods = [] if given else list(_methods_by_shot(request))

    names = [*request.test_on, request.dataset] if methods or not request.test_on else request.test_on
    openers = {name: catalog.locate(name, may_download=not request.dry_run) for name in names}
    data = {name: open_it() for name, open_it in openers.items()}
    tested = list({data[name].info: data[name] for name in request.test_on or [request.dataset]}.values())
    tests = [
        Episodes.of_test(each, protocol.settings.test, request.way, shot) for each in tested for shot in request.shots
    ]
    size = (given.header and given.header.preprocessing.image_size) if given else data[request.dataset].image_size
    for each in tested:
        each.check_size(size or each.image_size)
    seen = _seen_by(given) if given else Seen.of(data[request.dataset])
    findings = {each: audit_test(seen, each, protocol.settings.test.split) + _source_change(given) for each in tested}
    setup = Setup(protocol, device, request.out, request.k, findings)

    jobs: dict[str, Job] = {}
    if given:
        jobs[given.digest] = Job(given, setup, tests, request)
    for seed, (written, method, shot) in product(request.seeds, methods):
        course = plan_course(method, data[request.dataset], protocol, seed, request.way, shot)
        job = jobs.setdefault(course.key, Job(course, setup, [], request))
        job.tests += [test for test in tests if test.spec.shot == shot and test not in job.tests]
        shots = list(dict.fromkeys(test.spec.shot for test in job.tests))
        job.request = request.model_copy(update={"methods": [written], "seeds": [seed], "shots": shots})
    for job in jobs.values():
        if request.executor:
            Task.of(job, request.device)  # Which refuses a method that cannot travel.
        job.check()
    if request.k and all(job.method.k is None for job in jobs.values()):
        progress.say("None of these methods has a k, so --k changes nothing.")
    return list(jobs.values())


def _methods_by_shot(request: Request) -> Iterator[tuple[str, MethodSpec, int]]:
    for written in request.methods:
        method = MethodSpec.shaped(*parse_method(written))
        for shot in request.shots:
            yield written, method.changed(**method.entry.cls.traits.tied_options(way=request.way, shot=shot)), shot


def _given_checkpoint(request: Request) -> Checkpoint:
    assert request.weights
    checkpoint = read_checkpoint(request.weights)
    stored = checkpoint.method
    for name, options in map(parse_method, request.methods):
        if name != stored.entry.name or MethodSpec.of(name, {**stored.options, **options}) != stored:
            raise UsageError(f"{request.weights} holds {stored.label}. Leave out --methods; --k tests another k.")
    for shot in request.shots:
        for option, value in stored.entry.cls.traits.tied_options(way=request.way, shot=shot).items():
            if stored.options[option] != value:
                raise UsageError(f"{request.weights} is tied to {stored.options[option]}-{option}. Test it only so.")
    if unused := [key for key in request.settings if not key.startswith("test.")]:
        progress.say(f"--weights trains nothing, so these settings change nothing: {', '.join(unused)}")
    return checkpoint


def _source_change(checkpoint: Checkpoint | None) -> list[Finding]:
    summary = checkpoint and checkpoint.source_change
    return [Finding(kind="changed-source", summary=summary, items=[])] if summary else []


def _seen_by(checkpoint: Checkpoint) -> Seen | None:
    if checkpoint.header is None:
        return None
    identity = checkpoint.header.training.data.identity
    return Seen(identity.name, checkpoint.header.seen_classes, catalog.find(identity))
