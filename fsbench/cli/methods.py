"""fsbench methods"""

from fsbench.cli import flags
from fsbench.cli.output import show


def methods(plugins: flags.Plugins = None) -> None:
    """List the methods, with their options, source and fidelity."""
    from rich.text import Text

    from fsbench.options import REQUIRED, options_of, spell
    from fsbench.plugins import load_plugin
    from fsbench.registry import entries

    for path in plugins or []:
        load_plugin(path)
    for name, entry in sorted(entries().items()):
        cls = entry.cls
        facts = filter(None, [cls.source, f"fidelity: {cls.fidelity}", "transductive" * cls.traits.transductive])
        options = (key if o.default is REQUIRED else f"{key}={spell(o.default)}" for key, o in options_of(cls).items())
        summary = (cls.__doc__ or "").strip().partition("\n")[0]
        show(Text.assemble((name, "bold"), f" ({'; '.join(facts)})"))
        show(*(f"    {line}" for line in (summary, f"Options: {' '.join(options) or 'none'}") if line))
