"""Find a stream's files, and tell from them how it is read."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Literal, TypeAlias

from sensorio.base.errors import listing, suggest
from sensorio.config.nodes import Pairs, Text, parse_yaml
from sensorio.files.discovery import data_names, files_in, find_paths, has_extension, list_folder
from sensorio.files.encoding import read_text
from sensorio.files.input import open_input
from sensorio.formats.ros.magic import bag_files, bag_kind
from sensorio.formats.sio.format import capture_files
from sensorio.formats.streams import log_names
from sensorio.formats.trajectories.reader import FORMATS as TRAJECTORIES
from sensorio.recording.streams.model import ListedTimes, Source
from sensorio.spec.load.api import MAX_SPEC_BYTES, builtin_specs, load_spec
from sensorio.spec.model import Spec
from sensorio.vision import images

Form: TypeAlias = Literal["log", "text", "bag", "velodyne", "trajectory", "clouds", "images"]

CLOUDS = (".pcd", ".ply", ".las", ".laz")
RECORDS = (".bin", ".dat", ".raw")


def paths_of(source: Source) -> list[Path]:
    """Give the files or folders that `path` names, in natural order. There is at least one."""
    if found := find_paths(source.folder, source.pattern):
        return found
    parent = source.path.parent
    while not os.path.isdir(parent) and parent != parent.parent:  # noqa: PTH112 - Path.is_dir raises on a long name.
        parent = parent.parent
    beside = [path.name for path in find_paths(parent, "*")]
    advice = suggest(source.path.relative_to(parent).parts[0], beside)
    if not advice.endswith("?"):
        advice = f"{parent} holds {listing(beside, 6) or 'nothing'}"
    raise source.error("path", f"found nothing at {source.path}; {advice}")


def spec_of(source: Source) -> Spec | None:
    """Load the stream's spec. A folder of .msg files or a plant file is none."""
    if source.spec is None or os.path.isdir(source.spec):  # noqa: PTH112 - Path.is_dir raises on a long name.
        return None
    with source.blaming("spec"):
        return load_spec(source.spec)


def locate(source: Source) -> tuple[Form, list[Path]]:
    """Give the way to read a stream, and what to read: logs, tables or bags, or one file for each cloud or image."""
    paths = paths_of(source)
    if source.text is not None:
        return "text", files_in(paths) or paths
    if source.format in TRAJECTORIES:
        return "trajectory", paths
    if source.format == "velodyne":
        return "velodyne", paths
    first = paths[0]
    with source.blaming("path"):
        if source.format is None and first.is_dir() and (capture_files(first) or bag_files(first)):
            return "log" if capture_files(first) else "bag", paths
        files = files_in(paths)
        if found := _items(source, files, named=not first.is_dir()):
            return found
        if first.is_dir() and source.spec and source.format is None and log_files(first):
            return "log", [file for path in paths for file in (log_files(path) if path.is_dir() else [path])]
        if first.is_dir():
            inside = listing((path.name for path in find_paths(first, "*")), 6) or "nothing"
            raise source.error(
                "path",
                f"{first} has no images, clouds, captures or bags, but holds {inside}; name a file, a folder within "
                "it or a pattern such as *.csv. Raw scans need a spec, such as kitti-lidar",
            )
        with open_input(first) as opened:
            is_bag = bag_kind(opened.head) and (source.spec is None or Path(source.spec).is_dir())
    return "bag" if is_bag else "log", files


def log_files(folder: Path) -> list[Path]:
    return [folder / name for name in log_names(data_names(folder))]


def data_files(form: Form, paths: list[Path]) -> list[Path]:
    """Return the files that rows come from, given what `locate` found. A bag's folder counts as one."""
    if form != "log":
        return paths
    return [file for path in paths for file in (capture_files(path) if path.is_dir() else [path])]


def _items(source: Source, files: list[Path], named: bool) -> tuple[Form, list[Path]] | None:
    """Pick out the clouds or the images. Files that are `named` by a pattern may have any extension."""
    maybe_points = source.spec and not any(has_extension(file, (".sio",)) for file in files[:1])
    has_points = bool(maybe_points and (spec := spec_of(source)) and spec.points)
    stated = source.format or ("clouds" if has_points else None)
    if source.spec and not stated:
        return None
    known: dict[Form, tuple[str, ...]] = {"clouds": CLOUDS + RECORDS * has_points, "images": images.EXTENSIONS}
    found = [
        (form, own)
        for form, extensions in known.items()
        if stated in (None, form)
        and (own := [file for file in files if has_extension(file, extensions)] or files * (named and stated == form))
    ]
    if len(found) > 1:
        raise source.error("path", f"{source.path} has both clouds and images; add format: clouds, or format: images")
    return found[0] if found else None


def dependencies(source: Source) -> list[Path]:
    """Give every file that a stream's content depends on."""
    if source.kind in ("labels", "intervals"):
        return [file for file in (source.path, *source.path.rglob("*")) if file.is_file()]
    form, paths = locate(source)
    files = [file for path in paths for file in (_within(source, form, path) if path.is_dir() else [path])]
    if isinstance(source.times, ListedTimes):
        files.append(source.times.path)
    if source.spec:
        with source.blaming("spec"):
            files += _spec_files(builtin_specs().get(source.spec) or Path(source.spec), ())
    if missing := [file for file in files if not file.exists()]:
        raise source.error("times" if source.times else "path", f"there is no file {missing[0]}; correct the path")
    return list(dict.fromkeys(files))


def oxts_folder(path: Path) -> Path:
    """Give the `oxts` folder of a drive, or the path itself."""
    return path / "oxts" if (path / "oxts").is_dir() else path


def _within(source: Source, form: Form, folder: Path) -> list[Path]:
    if form == "bag":
        return bag_files(folder) + find_paths(folder, "metadata.yaml")
    if source.format == "oxts":
        return [file for name in ("data/*.txt", "timestamps.txt") for file in find_paths(oxts_folder(folder), name)]
    return capture_files(folder) if form == "log" else list_folder(folder)


def _spec_files(path: Path, chain: tuple[Path, ...]) -> list[Path]:
    if path.is_dir():
        return find_paths(path, "**/*.msg")
    if path.suffix.lower() == ".xml":  # A dialect includes others that lie beside it.
        return [path, *find_paths(path.parent, "*.xml")]
    if path.suffix.lower() == ".dbc" or path.resolve() in chain:
        return [path]
    document = parse_yaml(read_text(path, MAX_SPEC_BYTES), str(path), [])
    base = document.values.get("extends") if isinstance(document, Pairs) else None
    if not isinstance(base, Text):
        return [path]
    return [path, *_spec_files(builtin_specs().get(base.text) or path.parent / base.text, (*chain, path.resolve()))]
