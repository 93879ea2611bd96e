"""`sensorio demo`."""

from __future__ import annotations

import contextlib
import tempfile
from pathlib import Path
from typing import Annotated

import typer

import sensorio
from sensorio.base.atomic import atomic, check_output
from sensorio.base.errors import MissingExtraError
from sensorio.cli.inputs import ForceOption
from sensorio.cli.terminal import say, show


def demo(
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FOLDER", help="Keep the generated files here.")
    ] = None,
    force: ForceOption = False,
) -> None:
    """Generate a short drive, decode, align and batch it, then capture a simulated PLC."""
    from sensorio.analysis.demo_data import write_drive

    if output:
        check_output(output, force=force)
    with contextlib.ExitStack() as stack:
        folder = (
            stack.enter_context(atomic(output)) if output else Path(stack.enter_context(tempfile.TemporaryDirectory()))
        )
        folder.mkdir(exist_ok=True)
        write_drive(folder, seconds=60)
        _run(folder)
        _capture(folder)
    if output:
        show(f"\nThe files are in {output}. Try: sensorio explain {output / 'imu.yaml'} {output / 'imu.bin'}")


def _step(title: str, code: str, result: object) -> None:
    show(f"\n{title}", bold=True)
    show(f">>> {code}\n{result}")


def _capture(folder: Path) -> None:
    from sensorio.capture.simulator import simulating

    spec = sensorio.load_spec(folder / "press.yaml")
    show(f"\n# press.yaml\n{(folder / 'press.yaml').read_text(encoding='utf-8').rstrip()}")
    with simulating(spec) as url:
        sensorio.record(spec, url, output=folder / "run.sio", duration="1s")
    code = f'sensorio.record("press.yaml", "{url}", output="run.sio", duration="1s")\n>>> sensorio.read_table("run.sio").to_pandas()'
    frame = sensorio.read_table(folder / "run.sio").to_pandas().drop(columns="received")
    _step("5. A PLC is captured live, here from a simulator on this computer", code, frame.head(4).to_string())


def _run(folder: Path) -> None:
    show("A minute of driving: an IMU logs C structs at 100 Hz, and a u-blox receiver sends frames at 5 Hz.")
    show(f"\n# imu.yaml\n{(folder / 'imu.yaml').read_text(encoding='utf-8').rstrip()}")
    imu = sensorio.read_table(folder / "imu.bin", folder / "imu.yaml")
    _step(
        "1. Records become columns",
        'sensorio.read_table("imu.bin", "imu.yaml").to_pandas()',
        imu.to_pandas().head(4).to_string(),
    )

    log = sensorio.read(folder / "gnss.ubx", "ubx", on_damage="ignore")
    _step(
        "2. A flipped bit costs one frame, and is reported",
        'sensorio.read("gnss.ubx", "ubx")',
        f"{log}\n{log.report.gaps}",
    )

    aligned = sensorio.align({"imu": imu, "gnss": log["NAV-PVT"]}, on="gnss", within="20ms")
    table = aligned.to_pandas()[["time", "gnss.gSpeed", "imu.accel[0]", "valid.imu", "age.imu"]][20:24].to_string()
    _step(
        "3. Streams meet in time",
        'sensorio.align({"imu": imu, "gnss": log["NAV-PVT"]}, on="gnss", within="20ms")',
        table,
    )

    try:
        dataset_type = sensorio.torch.SampleDataset
    except MissingExtraError as error:
        say(f"\nThe next step makes torch batches; {error}")
        return
    window = {"from": "-490ms", "to": "0ms", "step": "10ms"}
    dataset = dataset_type(aligned, inputs={"imu": {"columns": ["accel"], "window": window}, "gnss": ["gSpeed"]})
    batch = next(iter(dataset.loader(batch_size=32, shuffle=True)))
    shapes = "\n".join(
        f"batch[{name!r}]: {tuple(batch[name].shape)} {batch[name].dtype}" for name in ("time", "imu", "gnss")
    )
    _step(
        "4. Windows become batches", "SampleDataset(aligned, inputs=...).loader(batch_size=32)", f"{dataset}\n{shapes}"
    )
