"""Read a recording file. Nothing here opens a stream."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from pathlib import Path

from sensorio.alignment.aligned import RESERVED
from sensorio.base.errors import Place, SpecError, UsageError, listing, suggest
from sensorio.config import convert as read
from sensorio.config.convert import Reader, Section
from sensorio.config.nodes import Pairs, parse_yaml
from sensorio.files.encoding import read_text
from sensorio.recording.augment.steps import Step, load_steps
from sensorio.recording.config.clock import ClockPlan, load_clock
from sensorio.recording.config.labels import FrameLabels
from sensorio.recording.config.sample import SamplePlan, load_sample
from sensorio.recording.config.splits import SplitPlan, load_split
from sensorio.recording.rig import RIG_KEYS, RigPlan, load_rig
from sensorio.recording.streams.open import SOURCE_KEYS, Source, load_source
from sensorio.spec.load.api import MAX_SPEC_BYTES
from sensorio.spec.model import FORMAT_VERSION

KEYS = (
    *("sensorio", "name", "description", "streams", *RIG_KEYS),
    *("sample", "causal", "split", "statistics", "seed", "augment"),
)


@dataclass(frozen=True)
class Plan:
    """What a recording file says. `folder` is what its paths are relative to."""

    name: str
    path: Path
    folder: Path
    place: Place
    sources: dict[str, Source]
    clocks: dict[str, ClockPlan]
    rig: RigPlan
    sample: SamplePlan | None
    causal: bool
    split: SplitPlan | None
    statistics: Path | None
    seed: int
    augment: tuple[Step, ...] = ()

    @property
    def title(self) -> str:
        """What messages call the recording. One file may serve many folders."""
        return str(self.path) if self.folder == self.path.parent else f"{self.path} in {self.folder}"


def load_recording(file: str | os.PathLike[str], folder: str | os.PathLike[str] | None = None) -> Plan:
    """Raise a SpecError with every mistake that shows without opening the streams."""
    if not isinstance(file, str | os.PathLike):
        raise UsageError(f"a recording is the path of a YAML file, not a {type(file).__name__}")
    return parse_recording(read_text(Path(file), MAX_SPEC_BYTES), Path(file), folder)


def parse_recording(text: str, path: Path, folder: str | os.PathLike[str] | None = None) -> Plan:
    """Read a recording's text. `path` names it in errors."""
    reader = Reader()
    root = path.parent if folder is None else Path(folder)
    document = read.mapping(parse_yaml(text, str(path), reader.problems), "a recording")
    if document.values.keys() & {"fields", "framing", "tags", "devices"}:
        raise SpecError.at(
            document.place,
            "this describes devices, not a recording; a recording lists streams: {name: {path: ..., spec: ...}}",
        )
    section = reader.section(document, "the recording", KEYS)
    with reader.collecting():
        if (version := section.need("sensorio", read.integer, str(FORMAT_VERSION))) != FORMAT_VERSION:
            advice = f"this sensorio reads version {FORMAT_VERSION}: upgrade it, or correct the number"
            raise SpecError.at(section["sensorio"].place, f"the recording is of version {version}, and {advice}")
    listed = Pairs(document.place)
    with reader.collecting():
        listed = section.need("streams", read.mapping, "{imu: {path: imu.bin, spec: imu.yaml}}")
        if not listed.values:
            raise SpecError.at(listed.place, "list at least one stream, such as imu: {path: imu.bin, spec: imu.yaml}")
    sources, clocks = _streams(reader, listed, root)
    causal, rig, sample = section.get("causal", read.flag, False), None, None
    with reader.collecting():
        rig = load_rig(reader, section, root)
    if "sample" in section and listed.values:
        with reader.collecting():
            sample = load_sample(reader, section["sample"], list(listed.values), root, causal)
    if sample and sample.on in sources and (labelling := sources[sample.on].labelling):
        if isinstance(labelling, FrameLabels):
            sample = replace(sample, on=labelling.of)
        else:
            reader.report(
                sample.place, f"samples cannot be on the intervals '{sample.on}'; use another stream or 'every'"
            )
    split = section.get("split", lambda node, _: load_split(reader, node), None)
    statistics, name = section.get("statistics", read.text, None), section.get("name", read.text, path.stem)
    seed = section.get("seed", read.between(0, 2**63 - 1), 0)
    augment = section.get("augment", lambda node, _: load_steps(reader, node), ())
    reader.finish()
    assert rig is not None
    # A calibration describes the stored pixels, which EXIF would turn.
    for camera in sources.keys() & rig.cameras.keys():
        sources[camera] = replace(sources[camera], orientation=sources[camera].orientation or "refuse")
    saved = None if statistics is None else path.parent / statistics
    return Plan(
        name,
        path,
        root,
        document.place,
        sources,
        clocks,
        rig,
        sample,
        sample.causal if sample else causal,
        split,
        saved,
        seed,
        augment,
    )


def _streams(reader: Reader, listed: Pairs, folder: Path) -> tuple[dict[str, Source], dict[str, ClockPlan]]:
    sources, clocks = {}, {}
    for name, node in listed.values.items():
        with reader.collecting():
            if name in RESERVED or not name.strip():
                raise SpecError.at(
                    listed.places[name], f"'{name}' cannot name a stream; {listing(RESERVED)} are reserved"
                )
            pairs = node if isinstance(node, Pairs) else Pairs(node.place, {"path": node}, {"path": node.place})
            section: Section = reader.section(pairs, f"stream '{name}'", (*SOURCE_KEYS, "clock", "description"))
            with reader.collecting():
                clocks[name] = load_clock(reader, pairs.values.get("clock"), f"the clock of '{name}'", folder)
            sources[name] = source = load_source(section, name, folder)
            if isinstance(source.labelling, FrameLabels) and (of := source.labelling.of) not in listed.values:
                raise source.error("of", f"there is no stream '{of}'; {suggest(of, listed.values)}")
    return sources, clocks
