"""The steps of `sensorio demo`, with the words that explain them."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Protocol

from sensorio.alignment.estimate import estimate_clock
from sensorio.base.atomic import atomic_output
from sensorio.base.errors import MissingExtraError
from sensorio.base.optional import require
from sensorio.capture.api import record
from sensorio.capture.simulator import simulating
from sensorio.demo.data import write_drive, write_yaml
from sensorio.demo.rig import DRIFT, SHIFT, recording_text, write_overlay, write_rig
from sensorio.recording.recording import Recording
from sensorio.recording.samples.collate import Sample
from sensorio.spec.load.api import load_spec

_MEANINGS = {
    "time": "nanoseconds of UTC",
    "wheels": "the PLC's latest left and right speed",
    "imu": "20 steps of accel and gyro",
    "lidar": "points, padded to the largest cloud",
    "lidar_mask": "which of them are real",
    "camera": "RGB from 0 to 1",
    "position": "the target",
}


class Console(Protocol):
    """Where the tour prints: results with `show`, and remarks with `say`."""

    def say(self, message: str) -> None: ...
    def show(self, text: str, *, bold: bool = False) -> None: ...
    def show_table(self, titles: Sequence[str], rows: Iterable[Sequence[str]]) -> None: ...


def run_tour(console: Console, output: Path | None, *, force: bool) -> None:
    """Print each step's result as it comes, and keep the generated files in `output` if it is given."""
    camera = _installed(console, "PIL.Image", "vision", "The cart goes without its camera")
    with contextlib.ExitStack() as stack:
        if output:
            folder = stack.enter_context(atomic_output(output, force=force))
        else:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.mkdir(exist_ok=True)
        console.show(
            "A simulated cart shuttles along an aisle. Its PLC is captured on true time. Its other sensors are"
        )
        console.show("stamped by its own computer, whose clock is wrong. Where will the cart be in half a second?")
        write_rig(folder / "cart", camera=camera)
        stamped, corrected = _align(console, folder / "cart" / "cart.yaml", camera=camera)
        if _installed(console, "torch", "torch", "The next steps make batches and train a model"):
            _train(console, stamped, corrected)
        if output:
            _write_drive(folder)
        if output and camera:
            write_overlay(corrected, folder / "cart" / "overlay.png")
    if not output:
        console.show("\nTo keep the files: sensorio demo -o FOLDER")
        return
    console.show(f"\nThe corrected recording is {output / 'cart' / 'cart.yaml'}, and {output} has more files to try:")
    console.show(f"sensorio explain {output / 'imu.yaml'} {output / 'imu.bin'}")


def _installed(console: Console, module: str, extra: str, purpose: str) -> bool:
    try:
        require(module, extra)
    except MissingExtraError as error:
        console.say(f"\n{purpose}; {error}\n")
        return False
    return True


def _step(console: Console, title: str, *lines: object) -> None:
    console.show(f"\n{title}", bold=True)
    console.show("\n".join(map(str, lines)))


def _align(console: Console, path: Path, *, camera: bool) -> tuple[Recording, Recording]:
    """Return the recording as its sensors stamped it, and with the clock that the data shows."""
    text = recording_text(camera=camera)
    write_yaml(path, text)
    stamped = Recording(path)
    _step(
        console,
        "1. One file names the streams, and says what a sample is",
        text,
        f'>>> cart = sensorio.Recording("{path.name}")',
        stamped,
    )

    found = estimate_clock(stamped["imu"], stamped["plc"], columns="gyro", reference_columns=["left", "right"])
    _step(
        console,
        "2. The gyro and the wheels saw the same turns, which gives the clock's error",
        '>>> print(sensorio.estimate_clock(cart["imu"], cart["plc"], columns="gyro", reference_columns=["left", "right"]))',
        found,
    )
    clocks = {"planted": (SHIFT, DRIFT), "estimated": (found.shift, found.drift)}
    rows = [(name, f"{shift / 1e6:.1f} ms", f"{drift:.0f} ppm") for name, (shift, drift) in clocks.items()]
    console.show_table(("", ">shift", ">drift"), rows)
    console.show(f"That clock line now goes into {path.name}, for the IMU. The cart's other streams have same_as: imu.")
    write_yaml(path, recording_text(camera=camera, clock=str(found)))
    return stamped, Recording(path)


def _train(console: Console, stamped: Recording, corrected: Recording) -> None:
    from sensorio.torch import SampleDataset
    from sensorio.torch._demo import STEPS, PositionModel, error

    dataset = SampleDataset(corrected, split="train")
    _step(
        console,
        "3. Samples become torch batches",
        '>>> dataset = sensorio.torch.SampleDataset("cart.yaml", split="train")',
        ">>> batch = next(iter(dataset.loader(batch_size=32, shuffle=True)))",
    )
    _show_batch(console, next(iter(dataset.loader(batch_size=32, shuffle=True))))

    errors: dict[str, float] = {}
    for name, recording in (("without clock correction", stamped), ("with clock correction", corrected)):
        train, held_out = (SampleDataset(recording, split=split)[:] for split in ("train", "val"))
        errors.setdefault("always the training mean", error(train["position"].mean(), held_out))
        errors[name] = error(PositionModel(train)(held_out), held_out)
    _step(
        console,
        "4. A small network is trained twice, and only the clock differs",
        f"The same seed and {STEPS:,} steps on {len(train['time'])} samples; the last {len(held_out['time'])} are held out.",
    )
    console.show_table(
        ("position in 500 ms", ">held-out RMS error"),
        [(name, f"{100 * metres:.1f} cm") for name, metres in errors.items()],
    )


def _show_batch(console: Console, batch: Sample) -> None:
    rows = [
        (name, str(tuple(batch[name].shape)), str(batch[name].dtype), meaning)
        for name, meaning in _MEANINGS.items()
        if name in batch
    ]
    console.show_table(("key", "shape", "dtype", "holds"), rows)
    matrices = ', and batch["calibration"] the lidar-to-image matrix' if "camera" in batch else ""
    console.show(f'batch["valid"] and batch["age"] describe each input{matrices}.')


def _write_drive(folder: Path) -> None:
    """Add single files to try the other commands on, with a second of live capture from a simulated PLC."""
    write_drive(folder, seconds=60)
    spec = load_spec(folder / "press.yaml")
    with simulating(spec) as url:
        record(spec, url, output=folder / "run.sio", duration="1s")
