"""`sensorio cache`.

`sensorio cache` for a folder of images.
"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sensorio.base.errors import SensorioError, UsageError, listing, plural, printable
from sensorio.cache.image_folder.build import Outcome, cache_images, verify_images
from sensorio.cache.image_folder.sources import Settings
from sensorio.cli.inputs import SchedulerOption
from sensorio.cli.running import running
from sensorio.cli.terminal import say
from sensorio.files.locations import Location, is_url
from sensorio.recording.cache.building import Progress, Show
from sensorio.vision.resize import parse_size

if TYPE_CHECKING:
    from sensorio.recording.cache.building import Progress


def cache_folder(
    images: Location,
    output: Path,
    given: dict[str, Any],
    show: Show,
    *,
    force: bool,
    verify: bool,
    scheduler: str | None,
) -> None:
    """`given` has the options of `Settings` that were typed."""
    if force and verify:
        raise UsageError("--verify builds nothing, so it cannot go with --force; run one after the other")
    if "size" in given:
        given["size"] = parse_size(given["size"], "--size")
    folder, target = images.name, output if scheduler is None else output.absolute()

    def build(path: Path, show: Show) -> Outcome:
        def advance(text: str, done: int, total: int) -> None:
            show(Progress(folder, text, "image", done, total))

        if verify:
            return verify_images(path, target, given, advance)
        return cache_images(path, target, Settings(**given), advance, force=force)

    with running(scheduler, [(build, images)]) as [result]:
        outcome = result(show)
    if others := outcome.others:
        say(f"Passed over as no images: {listing((f'{count:,} {kind}' for kind, count in others.most_common()), 8)}")
    for name, reason in outcome.unreadable.items():
        where = f"{folder.rstrip('/')}/{name}" if is_url(folder) else Path(folder, name)
        say(f"{where} cannot be read: {reason}", "warning")
    for how, names in outcome.differences.items():
        say(f"{len(names):,} {how}: {listing(names, 20 if verify else 5)}", "error" if verify else "")
    held = plural(outcome.count, "image")
    if outcome.unreadable:
        held += f", without {plural(len(outcome.unreadable), 'unreadable file')}"
    if not verify:
        work = f"{outcome.decoded:,} decoded now" if outcome.decoded or outcome.differences else "up to date"
        say(f"The cache of {folder} is ready in {output}: {held}; {work}")
    elif outcome.differences:
        say(f"The cache {output} differs from {folder}; build it again with the options that it was made with", "error")
        raise typer.Exit(1)
    else:
        say(f"The cache {output} matches {folder}: {held}")


def _for_folders(flag: str, text: str, metavar: str | None = None) -> Any:
    return typer.Option(flag, metavar=metavar, help=text, rich_help_panel="For a folder of images")


def cache(
    recordings: Annotated[
        list[str], typer.Argument(metavar="RECORDING... | FOLDER", help="Recording files, or a folder of images.")
    ],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="DIR", help="The cache folder. By default, NAME.cache beside each file."
        ),
    ] = None,
    data: Annotated[
        Path | None,
        typer.Option(
            "--folder", metavar="DIR", help="What the recording's paths are relative to. By default, its own folder."
        ),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Also rebuild what is up to date.")] = False,
    scheduler: SchedulerOption = None,
    size: Annotated[
        str | None, _for_folders("--size", "Resize to a width and a height, such as 224x224.", "WxH")
    ] = None,
    fit: Annotated[str | None, _for_folders("--fit", "stretch (the default), letterbox or crop.", "HOW")] = None,
    dtype: Annotated[
        str | None, _for_folders("--dtype", "uint8 (the default), or float32 from 0 to 1.", "TYPE")
    ] = None,
    mode: Annotated[str | None, _for_folders("--mode", "rgb, grey, or raw for masks of 8 bits.", "MODE")] = None,
    per_file: Annotated[bool, _for_folders("--per-file", "Write one .npy an image, not one array.")] = False,
    verify: Annotated[bool, _for_folders("--verify", "Only compare the cache with the images.")] = False,
) -> None:
    """Decode a recording or a folder of images once, into files that datasets map in place of decoding."""
    from sensorio.cli.running import running
    from sensorio.files.locations import Location, is_url, locate
    from sensorio.recording.cache.entries import default_folder
    from sensorio.recording.samples.prebuild import cache_recording

    def shared(path: Path) -> Path:
        """A worker has a working directory of its own."""
        return path if scheduler is None else path.absolute()

    inputs = [
        own if is_url(own.name) else Location(str(Path(own.name)), str(shared(Path(own.name))))
        for own in locate(recordings)
    ]
    paths = [Path(own.path if is_url(own.name) else own.name) for own in inputs]
    if output is None and (remote := [own.name for own in inputs if own.system or own.problem]):
        raise UsageError(f"a cache is made of files to map, so it cannot lie beside {remote[0]}; give a folder with -o")
    given = {"size": size, "fit": fit, "dtype": dtype, "mode": mode, "per_file": per_file or None}
    given = {key: value for key, value in given.items() if value is not None}
    if any(own.is_folder() for own in inputs):
        if len(inputs) > 1 or output is None or data:
            raise UsageError(
                "a folder of images is cached by itself and without --folder: sensorio cache FOLDER -o OUT"
            )
        with _showing() as show:
            cache_folder(inputs[0], output, given, show, force=force, verify=verify, scheduler=scheduler)
        return
    if flags := [f"--{key.replace('_', '-')}" for key in [*given, *["verify"] * verify]]:
        raise UsageError(
            f"{listing(flags)} can only go with a folder of images, and {inputs[0].name} is "
            + (
                "a file. A recording states 'size' and 'fit' in its inputs"
                if inputs[0].system or paths[0].exists()
                else "not there"
            )
        )
    folders = [output or default_folder(path) for path in paths]
    builds = [partial(cache_recording, data=data and shared(data), folder=shared(own), force=force) for own in folders]
    failed = False
    with running(scheduler, list(zip(builds, inputs, strict=True))) as results:
        for own, folder, result in zip(inputs, folders, results, strict=True):
            try:
                with _showing() as show:
                    result(show)
                advice = f"; use it with cache={str(folder)!r}" if output else ""
                say(f"The cache of {own.name} is ready in {folder}{advice}")
            except SensorioError as error:
                if len(inputs) == 1:
                    raise
                say(str(error), "error")
                failed = True
    if failed:
        raise typer.Exit(1)


@contextlib.contextmanager
def _showing() -> Iterator[Callable[[Progress], None]]:
    """Give a function that shows a bar on a terminal, and says what became of each stream."""
    from rich import console, markup, progress

    columns = (
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.TextColumn("{task.fields[count]}"),
    )
    terminal = console.Console(stderr=True)
    with progress.Progress(
        *columns, progress.TimeElapsedColumn(), console=terminal, transient=True, redirect_stdout=False,
        disable=not sys.stderr.isatty(),
    ) as bar:  # fmt: skip
        shown: dict[tuple[str, str, str], progress.TaskID] = {}

        def show(step: Progress) -> None:
            if (key := (step.stream, step.text, step.unit)) not in shown:
                while shown:
                    bar.remove_task(shown.popitem()[1])
            if not step.unit:
                say(f"{step.stream}: {step.text}")
                return
            if key not in shown:
                shown[key] = bar.add_task(
                    markup.escape(printable(f"{step.stream}: {step.text}")), total=step.total, count=""
                )
            bar.update(shown[key], completed=step.done, count=plural(step.done, step.unit))

        yield show
