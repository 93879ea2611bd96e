"""`sensorio cache`."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sensorio.base.errors import SensorioError, UsageError, listing, plural
from sensorio.base.text import printable
from sensorio.cli.terminal import say

if TYPE_CHECKING:
    from sensorio.recording.cache_building import Progress, Show


def _for_folders(flag: str, text: str, metavar: str | None = None) -> Any:
    return typer.Option(flag, metavar=metavar, help=text, rich_help_panel="For a folder of images")


def cache(
    recordings: Annotated[
        list[Path], typer.Argument(metavar="RECORDING... | FOLDER", help="Recording files, or a folder of images.")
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
    from sensorio.recording.cache import default_folder

    given = {"size": size, "fit": fit, "dtype": dtype, "mode": mode, "per_file": per_file or None}
    given = {key: value for key, value in given.items() if value is not None}
    if any(path.is_dir() for path in recordings):
        from sensorio.cli.cache_images import cache_folder

        if len(recordings) > 1 or output is None or data:
            raise UsageError(
                "a folder of images is cached by itself and without --folder: sensorio cache FOLDER -o OUT"
            )
        with _showing() as show:
            cache_folder(recordings[0], output, given, show, force=force, verify=verify)
        return
    if flags := [f"--{key.replace('_', '-')}" for key in [*given, *["verify"] * verify]]:
        raise UsageError(
            f"{listing(flags)} can only go with a folder of images, and {recordings[0]} is "
            + ("a file. A recording states 'size' and 'fit' in its inputs" if recordings[0].exists() else "not there")
        )
    failed = False
    for path in recordings:
        try:
            folder = output or default_folder(path)
            with _showing() as show:
                _cache_recording(path, data, folder, show, force=force)
            say(
                f"The cache of {path} is ready in {folder}" + (f"; use it with cache={str(folder)!r}" if output else "")
            )
        except SensorioError as error:
            if len(recordings) == 1:
                raise
            say(str(error), "error")
            failed = True
    if failed:
        raise typer.Exit(1)


def _cache_recording(path: Path, data: Path | None, folder: Path, show: Show, *, force: bool) -> None:
    """Images are cached as the sample's inputs take them, which making those inputs does."""
    from sensorio.recording.assembly import Assembly
    from sensorio.recording.cache import open_cached
    from sensorio.recording.load_recording import load_recording
    from sensorio.recording.sampler import Sampler
    from sensorio.recording.source_labels import with_labels

    plan = load_recording(path, data)
    opened = open_cached(plan.sources, folder, show, force=force)
    images = [name for name, own in opened.items() if own.kind == "images"]
    taken = {name for own in plan.sample.inputs.values() for name in own.streams} if plan.sample else set()
    for name in (name for name in images if name not in taken):
        say(f"{name}: no input of the sample takes its images, so they are not cached")
    if taken.intersection(images):
        Sampler.of_recording(Assembly(plan, with_labels(plan.sources, opened)))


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
