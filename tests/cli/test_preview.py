from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import sensorio
from sensorio.analysis.draw.preview import class_color, drawn_samples

RECORDING = """sensorio: 1
streams:
  lidar: {path: scans, frame: cam}
  cam: {path: images}
  objects: {path: labels, format: yolo, of: cam, classes: [crate]}
cameras: {cam: {intrinsics: [100, 100, 160, 120]}}
sample: {on: cam, inputs: {cam: , lidar: {match: index}}, targets: {objects: }}
augment: [flip]
"""


@pytest.fixture
def recording(tmp_path):
    """A black picture with a box over columns 32 to 96, and one point that lands at column 260, row 70."""
    for name in ("images", "labels"):
        (tmp_path / name).mkdir()
    Image.new("RGB", (320, 240)).save(tmp_path / "images/0.png")
    (tmp_path / "labels/0.txt").write_text("0 0.2 0.75 0.2 0.25\n")
    sensorio.write_cloud(sensorio.PointCloud.from_xyz([[2.0, -1, 2]]), tmp_path / "scans/0.pcd")
    (tmp_path / "r.yaml").write_text(RECORDING)
    return tmp_path / "r.yaml"


def test_boxes_and_points_are_drawn_where_the_flip_put_them(recording):
    seen = set()
    for _, ((_, picture), _) in drawn_samples(sensorio.Recording(recording), 12):
        edges = np.flatnonzero((picture[180] == class_color(0)).all(axis=1))
        dot = np.flatnonzero(picture[70].any(axis=1))
        seen.add((edges.min(), edges.max() + 1, dot.min()))
    assert seen == {(32, 96, 260), (224, 288, 59)}


def test_the_command_writes_a_sheet_and_keeps_an_old_one(run, recording):
    assert "1 sample" in run("preview", recording, "-o", "sheet.png", "--no-augment").err
    assert Image.open("sheet.png").height > 240
    assert run("preview", recording, "-o", "sheet.png").status == 1
    assert "would replace the input" in run("preview", recording, "-o", "images/0.png", "--force").err


def test_signals_alone_have_nothing_to_draw(run):
    assert (
        "no images or clouds" in run("preview", Path(__file__).parents[2] / "samples/drive.yaml", "-o", "sheet.png").err
    )
