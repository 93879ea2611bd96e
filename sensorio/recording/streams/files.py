"""Find a stream's files, and ask the registry for their format."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

from sensorio.base.errors import listing, suggest
from sensorio.config.nodes import Pairs, Text, parse_yaml
from sensorio.files import locations
from sensorio.files.discovery import data_names, find_paths, has_extension
from sensorio.files.encoding import read_text
from sensorio.files.locations import Location, is_url
from sensorio.formats.base import Format
from sensorio.formats.registry import all_formats, claim_names, format_named, format_of
from sensorio.formats.streams import FileStream, log_names
from sensorio.formats.trajectories.reader import FORMATS as TRAJECTORIES
from sensorio.recording.config.stream import StreamPlan
from sensorio.recording.config.times import ListedTimes
from sensorio.spec.load.api import MAX_SPEC_BYTES, builtin_specs, load_spec
from sensorio.spec.model import Spec

File = Path | Location


@dataclass(frozen=True)
class StreamFiles:
    """A stream's format, and the files that its rows come from. A folder that the format reads as one counts as one."""

    format: Format
    files: list[File]

    @property
    def paths(self) -> list[Path]:
        """The files' names, which for remote ones cannot be opened."""
        return [file_name(file) for file in self.files]


def paths_of(source: StreamPlan) -> list[Path]:
    """Return the files or folders that `path` names, in natural order. There is at least one."""
    if found := find_paths(source.folder, source.pattern):
        return found
    parent = source.path.parent
    while not os.path.isdir(parent) and parent != parent.parent:  # noqa: PTH112 - Path.is_dir raises on a long name.
        parent = parent.parent
    beside = [path.name for path in find_paths(parent, "*")]
    advice = suggest(source.path.relative_to(parent).parts[0], beside)
    if not advice.endswith("?"):
        advice = f"{parent} holds {listing(beside, 6) or 'nothing'}"
    raise source.error("path", f"found nothing at {source.location}; {advice}")


def spec_of(source: StreamPlan) -> Spec | None:
    """Load the stream's spec. A folder of message definitions is none."""
    spec = source.reading.spec
    if spec is None or os.path.isdir(spec):  # noqa: PTH112 - Path.is_dir raises on a long name.
        return None
    with source.blaming("spec"):
        return load_spec(spec)


def locate(source: StreamPlan) -> StreamFiles:
    """Find the files of a stream of measurements, without decoding any."""
    with source.blaming("path"):
        matches = _matches(source)
        first = _listed(matches[0])
        is_claimed = first is not None and claim_names(list(first)) is not None
        if (source.reading.format or not is_claimed) and (items := _items(source, matches, named=first is None)):
            return items
        files = list(dict.fromkeys(file for match in matches for file in _logs_in(source, match)))
        if not files:
            raise source.error(
                "path",
                f"{file_name(matches[0])} has no images, clouds or logs of one kind, but holds "
                f"{listing(first or (), 6) or 'no files'}; name a file, a folder within it or a pattern such as *.csv. "
                "Raw scans need a spec, such as kitti-lidar",
            )
        with FileStream(files, apart=True) as stream:
            return StreamFiles(format_of(stream.source, source.reading.spec, source.reading.format), files)


def data_files(source: StreamPlan) -> list[File]:
    """Return the files that the rows of a stream of measurements come from."""
    return list(paths_of(source)) if source.reading.format in TRAJECTORIES else locate(source).files


def _matches(source: StreamPlan) -> list[File]:
    if not is_url(source.pattern):
        return list(paths_of(source))
    return [Path(found.path) if found.is_local else found for found in locations.locate(source.pattern)]


def file_name(file: File) -> Path:
    """Return a path, or a URL without its query as one."""
    return file if isinstance(file, Path) else Path(file.name.partition("::")[0].partition("?")[0])


def _listed(match: File) -> dict[str, File] | None:
    """Return the files in a folder by name, or None if it is no folder."""
    if isinstance(match, Path):
        return {name: match / name for name in data_names(match)} if match.is_dir() else None
    return dict(match.files()) if match.is_folder() else None


def _logs_in(source: StreamPlan, match: File) -> list[File]:
    if (files := _listed(match)) is None:
        return [match]
    if claim := claim_names(list(files)):
        format, names = claim
        return [files[name] for name in names] if format.concatenates else [match]
    if source.reading.format and format_named(source.reading.format).one_item:
        return []
    if names := log_names(list(files)):
        return [files[name] for name in names]
    suffixes = tuple(suffix for format in all_formats() if format.stated_times for suffix in format.suffixes)
    all_are_tables = source.reading.format or all(has_extension(Path(name), suffixes) for name in files)
    return list(files.values()) if all_are_tables else []


def _items(source: StreamPlan, matches: list[File], named: bool) -> StreamFiles | None:
    """Pick out the clouds or the images. Files that are `named` by a pattern may have any extension."""
    formats = [format for format in all_formats() if format.one_item]
    spec = None
    if source.reading.format:
        formats = [format for format in formats if format is format_named(source.reading.format)]
    elif source.reading.spec and claim_names([file_name(matches[0]).name]):
        return None
    if formats and source.reading.spec:
        spec = spec_of(source)
        if not source.reading.format:
            formats = [format for format in formats if spec and spec.points and "clouds" in format.kinds]
    if not formats:
        return None
    files = list(dict.fromkeys(file for match in matches for file in _files_of(match)))
    found = []
    for format in formats:
        suffixes = format.item_suffixes(spec)
        matching = [file for file in files if has_extension(file_name(file), suffixes)]
        if not matching and named and (source.reading.format or spec):
            matching = files
        if matching:
            found.append(StreamFiles(format, matching))
    if len(found) > 1:
        first, second = found[0].format.name, found[1].format.name
        raise source.error(
            "path", f"{source.location} has both {first} and {second}; add format: {first}, or format: {second}"
        )
    return found[0] if found else None


def _files_of(match: File) -> list[File]:
    files = _listed(match)
    return [match] if files is None else list(files.values())


def dependencies(source: StreamPlan) -> list[Path]:
    """Return every local file that a stream's content depends on: the data, the spec and its bases, and the time list."""
    if source.is_labels:
        return [file for file in (source.path, *source.path.rglob("*")) if file.is_file()]
    paths = [file for file in data_files(source) if isinstance(file, Path)]
    files = [file for path in paths for file in (_within(source, path) if path.is_dir() else [path])]
    if isinstance(source.times, ListedTimes):
        files.append(source.times.path)
    if spec := source.reading.spec:
        with source.blaming("spec"):
            files += _spec_files(builtin_specs().get(spec) or Path(spec), ())
    if missing := [file for file in files if not file.exists()]:
        raise source.error("times" if source.times else "path", f"there is no file {missing[0]}; correct the path")
    return list(dict.fromkeys(files))


def oxts_folder(path: Path) -> Path:
    """Return the `oxts` folder of a drive, or the path itself."""
    return path / "oxts" if (path / "oxts").is_dir() else path


def _within(source: StreamPlan, folder: Path) -> list[Path]:
    if source.reading.format == "oxts":
        return [file for name in ("data/*.txt", "timestamps.txt") for file in find_paths(oxts_folder(folder), name)]
    names = data_names(folder)
    if claim := claim_names(names):
        format, claimed = claim
        names = claimed + [name for name in format.companions if name in names]
    return [folder / name for name in names]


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
