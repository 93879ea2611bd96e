"""`sensorio demo`."""

from __future__ import annotations

import contextlib
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import sensorio
from sensorio.base.atomic import atomic_output
from sensorio.base.errors import MissingExtraError
from sensorio.base.optional import require
from sensorio.cli.inputs import ForceOption
from sensorio.cli.terminal import say, show, show_table

if TYPE_CHECKING:
    from sensorio.recording.recording import Recording
    from sensorio.recording.samples.collate import Sample

_MEANINGS = {
    "time": "nanoseconds of UTC",
    "wheels": "the PLC's latest left and right speed",
    "imu": "20 steps of accel and gyro",
    "lidar": "points, padded to the largest cloud",
    "lidar_mask": "which of them are real",
    "camera": "RGB from 0 to 1",
    "position": "the target",
}


def demo(
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FOLDER", help="Keep the generated files here.")
    ] = None,
    force: ForceOption = False,
) -> None:
    """Generate a cart's IMU, PLC, lidar and camera data, find its clock error, and train a small model on it."""
    from sensorio.demo import rig as demo_rig

    camera = _installed("PIL.Image", "vision", "The cart goes without its camera")
    with contextlib.ExitStack() as stack:
        if output:
            folder = stack.enter_context(atomic_output(output, force=force))
        else:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.mkdir(exist_ok=True)
        show("A simulated cart shuttles along an aisle. Its PLC is captured on true time. Its other sensors are")
        show("stamped by its own computer, whose clock is wrong. Where will the cart be in half a second?")
        demo_rig.write_rig(folder / "cart", camera=camera)
        stamped, corrected = _align(folder / "cart" / "cart.yaml", camera=camera)
        if _installed("torch", "torch", "The next steps make batches and train a model"):
            _train(stamped, corrected)
        if output:
            _write_drive(folder)
        if output and camera:
            demo_rig.write_overlay(corrected, folder / "cart" / "overlay.png")
    if not output:
        show("\nTo keep the files: sensorio demo -o FOLDER")
        return
    show(f"\nThe corrected recording is {output / 'cart' / 'cart.yaml'}, and {output} has more files to try:")
    show(f"sensorio explain {output / 'imu.yaml'} {output / 'imu.bin'}")


def _installed(module: str, extra: str, purpose: str) -> bool:
    try:
        require(module, extra)
    except MissingExtraError as error:
        say(f"\n{purpose}; {error}\n")
        return False
    return True


def _step(title: str, *lines: object) -> None:
    show(f"\n{title}", bold=True)
    show("\n".join(map(str, lines)))


def _align(path: Path, *, camera: bool) -> tuple[Recording, Recording]:
    """Give the recording as its sensors stamped it, and with the clock that the data shows."""
    from sensorio.demo.rig import DRIFT, SHIFT, recording_text

    path.write_text(text := recording_text(camera=camera), encoding="utf-8", newline="\n")
    stamped = sensorio.Recording(path)
    _step(
        "1. One file names the streams, and says what a sample is",
        text,
        f'>>> cart = sensorio.Recording("{path.name}")',
        stamped,
    )

    found = sensorio.estimate_clock(stamped["imu"], stamped["plc"], columns="gyro", reference_columns=["left", "right"])
    _step(
        "2. The gyro and the wheels saw the same turns, which gives the clock's error",
        '>>> print(sensorio.estimate_clock(cart["imu"], cart["plc"], columns="gyro", reference_columns=["left", "right"]))',
        found,
    )
    clocks = {"planted": (SHIFT, DRIFT), "estimated": (found.shift, found.drift)}
    rows = [(name, f"{shift / 1e6:.1f} ms", f"{drift:.0f} ppm") for name, (shift, drift) in clocks.items()]
    show_table(("", ">shift", ">drift"), rows)
    show(f"That clock line now goes into {path.name}, for the IMU. The cart's other streams have same_as: imu.")
    path.write_text(recording_text(camera=camera, clock=str(found)), encoding="utf-8", newline="\n")
    return stamped, sensorio.Recording(path)


def _train(stamped: Recording, corrected: Recording) -> None:
    from sensorio.torch._demo import STEPS, PositionModel, error

    dataset = sensorio.torch.SampleDataset(corrected, split="train")
    _step(
        "3. Samples become torch batches",
        '>>> dataset = sensorio.torch.SampleDataset("cart.yaml", split="train")',
        ">>> batch = next(iter(dataset.loader(batch_size=32, shuffle=True)))",
    )
    _show_batch(next(iter(dataset.loader(batch_size=32, shuffle=True))))

    errors: dict[str, float] = {}
    for name, recording in (("without clock correction", stamped), ("with clock correction", corrected)):
        train, held_out = (sensorio.torch.SampleDataset(recording, split=split)[:] for split in ("train", "val"))
        errors.setdefault("always the training mean", error(train["position"].mean(), held_out))
        errors[name] = error(PositionModel(train)(held_out), held_out)
    _step(
        "4. A small network is trained twice, and only the clock differs",
        f"The same seed and {STEPS:,} steps on {len(train['time'])} samples; the last {len(held_out['time'])} are held out.",
    )
    show_table(
        ("position in 500 ms", ">held-out RMS error"), [(name, f"{100 * own:.1f} cm") for name, own in errors.items()]
    )


def _show_batch(batch: Sample) -> None:
    rows = [
        (name, str(tuple(batch[name].shape)), str(batch[name].dtype), meaning)
        for name, meaning in _MEANINGS.items()
        if name in batch
    ]
    show_table(("key", "shape", "dtype", "holds"), rows)
    matrices = ', and batch["calibration"] the lidar-to-image matrix' if "camera" in batch else ""
    show(f'batch["valid"] and batch["age"] describe each input{matrices}.')


def _write_drive(folder: Path) -> None:
    """Add single files to try the other commands on, with a second of live capture from a simulated PLC."""
    from sensorio.capture.simulator import simulating
    from sensorio.demo.data import write_drive

    write_drive(folder, seconds=60)
    spec = sensorio.load_spec(folder / "press.yaml")
    with simulating(spec) as url:
        sensorio.record(spec, url, output=folder / "run.sio", duration="1s")
