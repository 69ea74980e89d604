"""How a method is found: by its name, among installed packages and plug-in files."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self, get_args

from pydantic import TypeAdapter

from fsbench.backbones import Backbone, Grain, find_backbone
from fsbench.errors import UsageError, unknown
from fsbench.method import Method, Traits, Tuning
from fsbench.options import Option, complete, options_of, parse_method, shortest_backbone_name, spell
from fsbench.plugins import import_built_in, import_installed
from fsbench.provenance import Registration, source_digest
from fsbench.storage import digest


@dataclass(frozen=True)
class Entry:
    name: str
    cls: type[Method]
    registration: Registration

    @property
    def takes_backbone(self) -> bool:
        """Not if it builds its own, or has an option of that name."""
        return self.cls.make_backbone is Method.make_backbone and "backbone" not in options_of(self.cls)

    @property
    def options(self) -> dict[str, Option]:
        backbone = Option(TypeAdapter(str), shortest_backbone_name(self.cls.default_backbone))
        return options_of(self.cls) | ({"backbone": backbone} if self.takes_backbone else {})

    @property
    def tied(self) -> list[str]:
        """The options that the harness decides."""
        return list(self.cls.traits.tied_options(way=0, shot=0, classes=0))

    def check_declaration(self) -> None:
        cls = self.cls
        for member, kind in {"traits": Traits, "tuning": Tuning, "footnote": str, "default_backbone": str}.items():
            if not isinstance(getattr(cls, member), kind):
                raise UsageError(f"{self.name}'s `{member}` must be a {kind.__name__}, not {getattr(cls, member)!r}.")
        if cls.grain not in get_args(Grain):
            raise unknown("grain", str(cls.grain), get_args(Grain))
        if cls.traits.own_optimiser and cls.training_step is Method.training_step:
            raise UsageError(
                f"{self.name} declares own_optimiser, so it needs a `training_step` that changes its weights."
            )
        for option in set(self.tied) - self.options.keys():
            raise UsageError(f"{self.name} is tied_to_{option}, so its constructor needs an argument `{option}: int`.")


_entries: dict[str, Entry] = {}


def register[MethodClass: type[Method]](name: str) -> Callable[[MethodClass], MethodClass]:
    """Class decorator: make a method available under `name`."""
    Registration.check_name(name, "register")

    def add(cls: MethodClass) -> MethodClass:
        if not (isinstance(cls, type) and issubclass(cls, Method)):
            raise UsageError(f"'{name}' must be a subclass of fsbench.Method.")
        registration = Registration.of(sys._getframe(1))
        import_built_in(for_module=registration.module)
        if (earlier := _entries.get(name)) and not registration.repeats(earlier.registration):
            raise UsageError(f"The name '{name}' is taken by {earlier.cls.__qualname__}. Choose another.")
        (entry := Entry(name, cls, registration)).check_declaration()
        _entries[name] = entry
        return cls

    return add


def entries() -> dict[str, Entry]:
    """Every method, those of installed packages included."""
    import_installed()
    return _entries


def find_entry(name: str) -> Entry:
    if name not in entries():
        raise UsageError(f"{unknown('method', name, entries())} A method of your own needs --plugin FILE.")
    return entries()[name]


@dataclass(frozen=True)
class MethodSpec:
    """A registered method with a value for every option."""

    entry: Entry
    options: Mapping[str, Any]
    source_digest: str = field(compare=False)

    @classmethod
    def of(cls, name: str, options: Mapping[str, Any]) -> Self:
        entry = find_entry(name)
        if "backbone" in options.keys() - entry.options.keys():
            raise UsageError(f"{name} overrides `make_backbone`, so it has no option backbone.")
        values, source = complete(entry.options, name, options), source_digest(entry.cls, entry.registration.module)
        if entry.takes_backbone:
            backbone = find_backbone(values["backbone"])
            values["backbone"] = backbone.name
            if backbone.registration:
                source = digest(source, source_digest(backbone.factory, backbone.registration.module))
        return cls(entry, values, source)

    @classmethod
    def shaped(cls, name: str, options: Mapping[str, Any], way: int = 5, shot: int = 1, classes: int = 64) -> Self:
        """For a request, in which the harness decides the tied options."""
        tied = find_entry(name).cls.traits.tied_options(way=way, shot=shot, classes=classes)
        if taken := options.keys() & tied.keys():
            raise UsageError(f"{name} takes its {min(taken)} from the test and the data. Leave out the option.")
        return cls.of(name, tied | dict(options))

    @property
    def registrations(self) -> list[Registration]:
        """The method's, and that of a backbone that is not built in."""
        backbone = find_backbone(self.options["backbone"]).registration if self.entry.takes_backbone else None
        return [self.entry.registration, *([backbone] if backbone else [])]

    @property
    def k(self) -> int | None:
        k = self.options.get("k")
        return k if type(k) is int else None

    @property
    def label(self) -> str:
        """The name, with the options that the user chose away from their defaults."""
        known, tied = self.entry.options, self.entry.tied
        chosen = {key: value for key, value in self.options.items() if value != known[key].default and key not in tied}
        return ":".join([self.entry.name, *(f"{key}={spell(value)}" for key, value in chosen.items())])

    def changed(self, **options: Any) -> Self:
        return replace(self, options={**self.options, **options})

    def build(self, backbone: Backbone | None = None) -> Method:
        """`backbone` stands in for the one that the options name."""
        cls, options = self.entry.cls, dict(self.options)
        method = cls.__new__(cls)
        if self.entry.takes_backbone:  # Set ahead of the constructor, which then need not pass it on.
            named = find_backbone(options.pop("backbone"))
            method._chosen_backbone = backbone or named
        cls.__init__(method, **options)
        return method


def create_method(name: str, /, **options: Any) -> Method:
    """An untrained method: create_method("dn4", k=3), or create_method("dn4:k=3")."""
    name, written = parse_method(name)
    return MethodSpec.of(name, written | options).build()
