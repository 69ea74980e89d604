"""fsbench data"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from fsbench.cli.output import show
from fsbench.errors import UsageError
lazy from fsbench.data import catalog, downloads, glyphs, store
lazy from fsbench.data.audit import Seen, audit_across, audit_within
lazy from fsbench.data.catalog import open_dataset
lazy from fsbench.data.identity import SPLITS
lazy from fsbench.data.prepare import Recipe
lazy from fsbench.data.sheet import write_contact_sheet

app = Typer(help="Prepare and inspect data sets.", no_args_is_help=True)

Wanted = Annotated[str, Argument(help="A data set's name or path.")]
Crop = Annotated[bool, Option("--crop", help="Crop each image to its bounding box.")]
Size = Annotated[int, Option(metavar="PIXELS", min=8, max=1024, help="The side of the prepared images.")]
Note = Annotated[str | None, Option(metavar="TEXT", help="Shown with every result on this copy.")]

ITEMS_SHOWN = 20


@app.command()
def add(
    name: Annotated[str, Argument(help="cub, dogs, cars, mini-imagenet, cifar-fs, or a name of your own.")],
    path: Annotated[Path, Argument(help="A folder, or a tar or zip archive.")],
    crop: Crop = False,
    size: Size = 84,
    note: Note = None,
) -> None:
    """Prepare a copy that you have."""
    _summarise(catalog.add(name, path, Recipe(size, crop, note)))


@app.command()
def download(
    name: Annotated[str, Argument(help="cub, dogs, cars, mini-imagenet or cifar-fs.")],
    crop: Crop = False,
    size: Size = 84,
    note: Note = None,
) -> None:
    """Download a known data set, and prepare it."""
    _summarise(catalog.download(name, Recipe(size, crop, note)))


@app.command("list")
def list_datasets() -> None:
    """List the prepared data sets, and those that can be had."""
    for folder in catalog.stored_folders():
        try:
            manifest = store.read_manifest(folder)
        except UsageError as error:
            show(str(error))
        else:
            show(manifest.info.describe() + (f"\n    from {manifest.origin.path}" if manifest.origin.path else ""))
    offers = {name: f"a download of {offer.summary}" for name, offer in downloads.DOWNLOADS.items()}
    offers[glyphs.NAME] = "synthetic, and drawn on first use"
    show(*(f"{name}: not prepared; {offer}" for name, offer in offers.items() if name not in catalog.added_names()))


@app.command("show")
def show_dataset(
    name: Wanted,
    out: Annotated[Path | None, Option(metavar="FILE.png", help="[default: beside the prepared data]")] = None,
    classes: Annotated[bool, Option("--classes", help="List every class, with its split and size.")] = False,
) -> None:
    """Count a data set's classes and images, and draw a contact sheet."""
    data = open_dataset(name)
    _summarise(data)
    if classes:
        show(*(f"{entry.split:<5} {entry.size:>7,}  {entry.name}" for entry in data.classes))
    write_contact_sheet(data, sheet := out or data.folder / "contact-sheet.png")
    show(f"Contact sheet: {sheet}")


@app.command()
def audit(
    name: Wanted,
    other: Annotated[str | None, Argument(help="Compare each one's training with the other's test instead.")] = None,
    show_all: Annotated[bool, Option("--all", help=f"List more than {ITEMS_SHOWN} items a finding.")] = False,
) -> None:
    """Find classes and identical images that splits share."""
    first = open_dataset(name)
    if other is None:
        findings = audit_within(first)
    else:
        second = open_dataset(other)
        findings = audit_across(Seen.of(first), second) + audit_across(Seen.of(second), first)
    for finding in {finding.summary: finding for finding in findings}.values():
        items = finding.items if show_all else finding.items[:ITEMS_SHOWN]
        show(finding.summary, *(f"    {item}" for item in items))
        if len(items) < len(finding.items):
            show(f"    and {len(finding.items) - len(items):,} more: see them with --all")
    kinds = {finding.kind for finding in findings}
    if not kinds & {"shared-classes", "unchecked-classes"}:
        show("Found no shared classes.")
    if not kinds & {"shared-images", "unchecked-images"}:
        show("Found no shared images.")


def _summarise(data: store.Dataset) -> None:
    show(data.info.describe())
    for split in SPLITS:
        sizes = [len(images) for images in data.members(split).values()]
        spread = f", {min(sizes):,} to {max(sizes):,} a class" if sizes else ""
        show(f"    {split:<5} {len(sizes):>5,} classes {sum(sizes):>8,} images{spread}")
