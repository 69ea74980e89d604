"""fsbench methods"""

from typing import Annotated

from typer import Option
lazy from rich.text import Text

from fsbench.cli import flags
from fsbench.cli.output import show
lazy from fsbench.backbones import backbone_names
lazy from fsbench.conformance import check_method
lazy from fsbench.options import REQUIRED, spell
lazy from fsbench.plugins import load_plugin
lazy from fsbench.registry import entries


def methods(
    plugins: flags.Plugins = None,
    check: Annotated[str | None, Option(metavar="METHOD", help="Give one the checks of every built-in method.")] = None,
    dataset: Annotated[str, Option(metavar="NAME|PATH", help="The images for --check.")] = "glyphs",
) -> None:
    """List the methods, with their options, source and fidelity, and the backbones."""
    if check:
        show(f"{check} passed all {len(check_method(check, plugins=plugins or [], dataset=dataset))} checks.")
        return
    for path in plugins or []:
        load_plugin(path)
    for name, entry in sorted(entries().items()):
        cls, free = entry.cls, {key: option for key, option in entry.options.items() if key not in entry.tied}
        facts = filter(None, [cls.source, f"fidelity: {cls.fidelity}", "transductive" * cls.traits.transductive])
        options = (key if o.default is REQUIRED else f"{key}={spell(o.default)}" for key, o in free.items())
        summary = (cls.__doc__ or "").strip().partition("\n")[0]
        show(Text.assemble((name, "bold"), f" ({'; '.join(facts)})"))
        show(*(f"    {line}" for line in (summary, f"Options: {' '.join(options) or 'none'}") if line))
    show(f"\nBackbones: {', '.join(backbone_names())}. Conv4 takes widths: conv4-32, conv4-96-192-384-512.")
