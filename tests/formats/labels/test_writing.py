import warnings
from xml.etree import ElementTree

import numpy as np
import pytest
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO

from sensorio.base.errors import EncodeError, FileError, SensorioWarning
from sensorio.formats.labels.reading import read_labels
from sensorio.formats.labels.writing import WRITTEN, write_labels

SIZE = (200, 100)
YOLO = {
    "images/val/a.jpg": SIZE,
    "images/val/empty.png": SIZE,
    "images/val/unlabelled.png": SIZE,
    "labels/val/a.txt": "2 0.2 0.3 0.2 0.4\n0 0.512345 0.498765 0.100001 0.333333\n",
    "labels/val/empty.txt": "",
    "classes.txt": "yes\nunused\nR&D 猫\n",
}


def coco(names=("a.jpg",), **annotation):
    return {
        "x.json": {
            "images": [{"id": 7 + n, "file_name": name, "width": 200, "height": 100} for n, name in enumerate(names)],
            "categories": [{"id": 4, "name": "dog"}],
            "annotations": [{"id": 0, "image_id": 7, "category_id": 4, "bbox": [20, 10, 40, 40]} | annotation],
        }
    }


@pytest.mark.parametrize("format_name", WRITTEN)
def test_boxes_classes_and_empty_images_survive(make, tmp_path, format_name):
    source = read_labels(make(YOLO))
    with warnings.catch_warnings(action="ignore"):
        write_labels(source, tmp_path / "out", format_name)
    back = read_labels(tmp_path / "out", format_name, images=tmp_path / "set" / "images")
    assert (list(back), back.classes) == (list(source), source.classes)
    assert [own.classes.tolist() for own in back.values()] == [[2, 0], [], []]
    np.testing.assert_allclose(back["val/a.jpg"].boxes, source["val/a.jpg"].boxes, atol=2e-6, rtol=0)


def test_the_text_of_each_format(make, tmp_path):
    source = read_labels(make(coco()))
    for name in ("yolo", "voc", "dota"):
        write_labels(source, tmp_path / name, name)
    assert (tmp_path / "yolo/labels/a.txt").read_text() == "0 0.20000000 0.30000000 0.20000000 0.40000000\n"
    assert (tmp_path / "dota/labelTxt/a.txt").read_text() == "20 10 60 10 60 50 20 50 dog 0\n"
    box = ElementTree.parse(tmp_path / "voc/Annotations/a.xml").find("object/bndbox")
    assert {own.tag: own.text for own in box} == {"xmin": "21", "ymin": "11", "xmax": "60", "ymax": "50"}


def runs():
    pixels = np.zeros((100, 200), np.uint8, order="F")
    pixels[10:50, 20:30] = pixels[10:50, 50:60] = 1
    return {"size": [100, 200], "counts": coco_mask.encode(pixels)["counts"].decode()}


MASKS = {"polygons": [[20, 10, 30, 10, 30, 50, 20, 50], [50, 10, 60, 10, 60, 50, 50, 50]], "runs": runs()}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("mask", MASKS.values(), ids=MASKS)
def test_masks_reach_pycocotools_and_yolo(make, tmp_path, mask):
    source, expected = read_labels(make(coco(segmentation=mask))), coco_mask.decode(runs())
    write_labels(source, tmp_path / "out.json", "coco")
    peer = COCO(tmp_path / "out.json")
    (entry,) = peer.loadAnns(peer.getAnnIds(imgIds=7, catIds=0))
    assert (entry["id"], entry["area"], entry["bbox"]) == (1, 800, [20, 10, 40, 40])
    np.testing.assert_array_equal(peer.annToMask(entry), expected)
    with pytest.warns(SensorioWarning, match="joined"):
        write_labels(source, tmp_path / "seg", "yolo-seg")
    np.testing.assert_array_equal(read_labels(tmp_path / "seg", size=SIZE)["a.jpg"].dense_masks()[0], expected)


@pytest.mark.parametrize(
    ("files", "format_name", "said"),
    [
        pytest.param(coco(iscrowd=1), "yolo", "crowd is left out", id="crowd"),
        pytest.param(coco(iscrowd=1), "voc", "marked as difficult", id="difficult"),
        pytest.param(coco(score=0.5), "dota", "'score' is left out", id="score"),
        pytest.param(coco(segmentation=runs()), "yolo", "yolo-seg keeps it", id="mask"),
        pytest.param({"a.txt": "40 10 60 30 40 50 20 30 dog 0"}, "yolo", "yolo-obb keeps it", id="rotation"),
        pytest.param({"a.txt": "dog 0 0 0 20 10 60 50 1 2 3 0 0 9 0"}, "coco", "3D box", id="3d"),
    ],
)
def test_a_loss_is_said(make, tmp_path, files, format_name, said):
    with pytest.warns(SensorioWarning, match=said):
        write_labels(read_labels(make(files), size=SIZE), tmp_path / "out", format_name)


def test_names_stay_within_the_output(make, tmp_path):
    source = read_labels(make(coco(["../../a.jpg", f"{tmp_path}/b.jpg", "C:\\x\\c.jpg"])))
    with pytest.warns(SensorioWarning, match="only its last part"):
        write_labels(source, tmp_path / "out", "dota")
    assert sorted(tmp_path.rglob("?.txt")) == [tmp_path / f"out/labelTxt/{stem}.txt" for stem in "abc"]


@pytest.mark.parametrize(
    ("files", "said"),
    [
        pytest.param(coco(["a.jpg", "A.png"]), "would share", id="collision"),
        pytest.param({"a.txt": "40 10 60 30 40 50 20 30 dog 0"}, "needs the size", id="no-size"),
        pytest.param({"x.csv": "a.jpg,cat"}, "whole images", id="no-boxes"),
    ],
)
def test_a_refusal_leaves_nothing(make, tmp_path, files, said):
    with pytest.raises(EncodeError, match=said):
        write_labels(read_labels(make(files)), tmp_path / "out", "yolo")
    assert [own.name for own in tmp_path.iterdir()] == ["set"]


def test_force_replaces_labels_and_nothing_else(make, tmp_path):
    source, out = read_labels(make(YOLO)), tmp_path / "out"
    write_labels(source, out, "yolo")
    (out / "labels/stale.txt").touch()
    (out / "mine.md").touch()
    with pytest.raises(FileError, match="--force"):
        write_labels(source, out, "yolo")
    write_labels(source, out, "yolo", force=True)
    assert {own.name for own in out.iterdir()} == {"labels", "mine.md", "data.yaml", "classes.txt", "class_map.json"}
    assert not (out / "labels/stale.txt").exists()
    (out / "labels/a.jpg").touch()
    with pytest.raises(FileError, match="would delete"):
        write_labels(source, out, "yolo", force=True)
    with pytest.raises(FileError, match="replace the input"):
        write_labels(source, tmp_path / "set", "yolo", force=True)
