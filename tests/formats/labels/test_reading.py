import json
import pickle

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_mask

import sensorio
from sensorio.base.errors import FileError, SensorioWarning, SpecError, UsageError
from sensorio.formats.labels.reading import read_labels
from sensorio.vision.images import read_size

SIZE = (200, 100)
BOX = [20, 10, 60, 50]
YOLO = "1 0.2 0.3 0.2 0.4\n"
DOTA = "20 10 60 10 60 50 20 50 dog 0\n"
KITTI = "dog 0 0 0 20 10 60 50 1 2 3 0 0 9 0\n"
NAMES = "cat\ndog\n"


def voc(box=(21, 11, 60, 50), name="dog", more="", head=""):
    sides = "".join(f"<{tag}>{own}</{tag}>" for tag, own in zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True))
    return (
        f"{head}<annotation>\n<filename>a.jpg</filename><size><width>200</width><height>100</height></size>\n"
        f"<object>{more}<name>{name}</name><bndbox>{sides}</bndbox></object></annotation>"
    )


def coco(*changes, **lists):
    usual = {"image_id": 5, "category_id": 18, "bbox": [20, 10, 40, 40]}
    return {
        "images": [{"id": 5, "file_name": "a.jpg", "width": 200, "height": 100}],
        "categories": [{"id": 18, "name": "dog"}, {"id": 3, "name": "cat"}],
        "annotations": [{"id": index} | usual | own for index, own in enumerate(changes or [{}])],
    } | lists


ULTRALYTICS = {
    "images/train/a.jpg": SIZE,
    "labels/train/a.txt": YOLO,
    "data.yaml": "path: /elsewhere\ntrain: images/train\nnames:\n  0: no\n  1: dog\n",
}
ROBOFLOW = {
    "valid/images/a.rf.1.JPG": SIZE,
    "valid/labels/a.rf.1.txt": YOLO.strip(),
    "README.roboflow.txt": "1 2 3 4 5",
    "data.yaml": "train: ../train/images\nval: ../valid/images\nnc: 2\nnames: ['cat', 'dog']",
}
DARKNET = {
    "obj_train_data/a.png": SIZE,
    "obj_train_data/a.txt": YOLO,
    "obj.names": NAMES,
    "obj.data": "classes = 2\nnames = data/obj.names\n",
    "train.txt": "data/obj_train_data/a.png",
}
LAYOUTS = {
    "ultralytics": (ULTRALYTICS, "", "train/a.jpg"),
    "ultralytics-yaml": (ULTRALYTICS, "data.yaml", "train/a.jpg"),
    "ultralytics-split": (ULTRALYTICS, "labels/train", "a.jpg"),
    "ultralytics-file": (ULTRALYTICS, "labels/train/a.txt", "a.jpg"),
    "other-yaml": ({"a.jpg": SIZE, "a.txt": YOLO, "pets.yaml": "names: [cat, dog]", "hyp.yaml": "lr: 1"}, "", "a.jpg"),
    "roboflow": (ROBOFLOW, "data.yaml", "valid/images/a.rf.1.JPG"),
    "roboflow-split": (ROBOFLOW, "valid", "a.rf.1.JPG"),
    "roboflow-labels": (ROBOFLOW, "valid/labels", "a.rf.1.JPG"),
    "darknet": (DARKNET, "", "obj_train_data/a.png"),
    "darknet-data": (DARKNET, "obj.data", "obj_train_data/a.png"),
    "labelimg": ({"猫.jpg": SIZE, "猫.txt": YOLO.encode("utf-16"), "classes.txt": "cat\r\ndog\r\n"}, "", "猫.jpg"),
    "decimal-comma": ({"a.jpg": SIZE, "a.txt": YOLO.replace(".", ","), "classes.txt": NAMES}, "", "a.jpg"),
    "pose": (
        ULTRALYTICS
        | {"labels/train/a.txt": YOLO.strip() + " .2 .3 .2 .4", "data.yaml": "kpt_shape: [2, 2]\nnames: [cat, dog]"},
        "",
        "train/a.jpg",
    ),
    "coco": ({"x.json": coco()}, "x.json", "a.jpg"),
    "coco-text-ids": ({"x.json": coco({"image_id": "5", "category_id": 18.0})}, "", "a.jpg"),
    "coco-splits": ({"train/_annotations.coco.json": coco(), "train/a.jpg": SIZE}, "", "train/a.jpg"),
    "coco-only-polygon": ({"x.json": coco({"bbox": [], "segmentation": [[20, 10, 60, 10, 60, 50]]})}, "", "a.jpg"),
    "voc": ({"Annotations/a.xml": voc(), "JPEGImages/a.jpg": SIZE, "ImageSets/Main/dog.txt": "a 1"}, "", "a.jpg"),
    "voc-part": ({"a.xml": voc(more="<part><name>head</name><bndbox><xmin>1</xmin></bndbox></part>")}, "", "a.jpg"),
    "voc-renamed": ({"b.xml": voc(), "b.png": SIZE, "a.jpg": SIZE}, "", "b.png"),
    "voc-gbk": (
        {"a.xml": voc(more="<pose>左</pose>", head='<?xml version="1.0" encoding="GBK"?>').encode("gbk")},
        "",
        "a.jpg",
    ),
    "dota": ({"labelTxt/a.txt": "imagesource:GoogleEarth\ngsd:null\n" + DOTA, "images/a.png": SIZE}, "", "a.png"),
    "kitti": ({"label_2/a.txt": KITTI + "DontCare -1 -1 -10 1 1 9 9 -1 -1 -1 -1000 -1000 -1000 -10"}, "", "a.png"),
}


@pytest.mark.parametrize(("files", "source", "name"), LAYOUTS.values(), ids=LAYOUTS)
def test_each_layout_gives_the_same_box(make, files, source, name):
    found = read_labels(make(files) / source)
    assert list(found) == [name]
    assert [found.classes[own] for own in found[name].classes] == ["dog"]
    np.testing.assert_allclose(found[name].boxes, [BOX])


def yolo(text):
    return {"a.jpg": SIZE, "a.txt": YOLO + text, "classes.txt": NAMES}


PROBLEMS = {
    "from-one": (yolo("2 .5 .5 .1 .1"), "a.txt:2: unknown class id 2.*count from 1.*left out", 1),
    "negative-class": (yolo("-1 .5 .5 .1 .1"), "a.txt:2: unknown class id -1", 1),
    "pixels": (yolo("\n0 50 50 10 10"), "a.txt:3: 50 looks like pixels", 1),
    "nan": (yolo("0 nan .5 .1 .1"), "a.txt:2: 'nan' is not a finite", 1),
    "short": (yolo("0 .5 .5"), "a.txt:2: this line has 3 values", 1),
    "flat": (yolo("0 .5 .5 0 .1"), "a.txt:2: .* has no area; left out", 1),
    "over": (yolo("0 1 .5 .2 .2"), "a.txt:2: .* reaches outside the 200x100 image; clipped", 2),
    "outside": (yolo("0 1.2 .5 .2 .2"), "a.txt:2: .* lies outside", 1),
    "no-image": (yolo("") | {"b.txt": YOLO}, "b.txt:1: there is no image", 1),
    "two-images": (yolo("") | {"a.png": SIZE}, "a.txt:1: these labels fit", 0),
    "coco-category": ({"x.json": coco({}, {"category_id": 4})}, r"x.json:32:3: annotation 1: unknown class id 4", 1),
    "coco-one-line": (
        {"x.json": json.dumps(coco({"image_id": 6}))},
        f"x.json:1:{json.dumps(coco()).rindex('{') + 1}: annotation 0: there is no image",
        0,
    ),
    "coco-same-id": ({"x.json": coco({}, {"id": 0})}, "x.json:32:3: annotation 0: .* same id", 2),
    "coco-nan": ({"x.json": coco({"bbox": [np.nan, 1, 1, 1]})}, "x.json:21:3: .*not a finite", 0),
    "coco-short-runs": ({"x.json": coco({"segmentation": {"size": [100, 200], "counts": "55"}})}, "do not add up", 1),
    "coco-turned-image": ({"x.json": coco(), "a.jpg": (100, 200)}, "x.json:3:3: image 5: .*EXIF", 1),
    "voc-reversed": ({"a.xml": voc((60, 11, 21, 50))}, "a.xml:3: .* has no area", 0),
    "voc-fractions": ({"a.xml": voc((0.1, 0.1, 0.5, 0.5))}, "a.xml:3: .* fractions", 0),
    "voc-cut-off": ({"a.xml": voc()[:-5]}, "a.xml:3: cannot read this XML", 0),
    "voc-entity": ({"a.xml": voc(name="&x;", head='<!DOCTYPE annotation [<!ENTITY x "y">]>')}, "never expanded", 0),
    "dota-line": ({"a.txt": DOTA + "1 1 2 2 3 3 4 4 dog 0"}, "a.txt:2: .* has no area", 1),
    "list-twice": ({"x.csv": "a.jpg,cat\na.jpg,cat"}, "x.csv:2: a.jpg is listed twice", 1),
    "list-missing": ({"x.csv": "a.jpg,cat\nb.jpg,cat", "a.jpg": SIZE}, "x.csv:2: there is no image b.jpg", 2),
}


@pytest.mark.parametrize(("files", "message", "kept"), PROBLEMS.values(), ids=PROBLEMS)
def test_a_problem_has_its_file_and_line(make, files, message, kept):
    folder = make(files)
    with pytest.warns(SensorioWarning, match=message):
        found = read_labels(folder)
    assert len(found.problems) == 1
    assert sum(map(len, found.values())) == kept
    assert read_labels(folder, on_problem="ignore").problems == found.problems
    with pytest.raises(SpecError) as caught:
        read_labels(folder, on_problem="raise")
    assert (caught.value.file, caught.value.line) == found.problems[0][:2]


REFUSED = {
    "two-formats": (yolo("") | {"a.xml": voc()}, UsageError, "as yolo and as voc"),
    "no-format": ({"a.txt": "hello"}, UsageError, "cannot tell the format"),
    "no-images": ({"a.txt": YOLO}, FileError, "--images"),
    "cut-off": ({"x.json": json.dumps(coco())[:-9]}, SpecError, "not valid JSON"),
    "category-twice": (
        {"x.json": coco(categories=[{"id": 1, "name": n} for n in "ab"])},
        SpecError,
        "both 'a' and 'b'",
    ),
    "image-twice": ({"x.json": coco(images=[{"id": 1, "file_name": n} for n in "ab"])}, SpecError, "both a and b"),
    "gap-in-names": (yolo("") | {"classes.txt": "cat\n\ndog"}, SpecError, "classes.txt:2"),
    "boxes-in-a-table": ({"x.csv": "filename,class,xmin\na.jpg,cat,1"}, SpecError, "holds boxes"),
}


@pytest.mark.parametrize(("files", "kind", "message"), REFUSED.values(), ids=REFUSED)
def test_what_is_in_doubt_is_refused(make, files, kind, message):
    with pytest.raises(kind, match=message):
        read_labels(make(files))


@pytest.mark.parametrize(
    ("classes", "names", "source_ids", "ids"),
    [
        pytest.param(None, ("cat", "dog"), (3, 18), [1, 0], id="gaps-closed"),
        pytest.param(["dog", "fox", "cat"], ("dog", "fox", "cat"), (18, None, 3), [0, 2], id="ordered"),
        pytest.param("cat=pet,dog=pet", ("pet",), ((3, 18),), [0, 0], id="merged"),
        pytest.param({"cat": None, "*": "*"}, ("dog",), (18,), [0], id="dropped"),
        pytest.param("dog=hound,*", ("hound", "cat"), (18, 3), [0, 1], id="renamed"),
        pytest.param({18: "b", 3: "a"}, ("a", "b"), (3, 18), [1, 0], id="by-id"),
        pytest.param({"cat": 1, "dog": 0}, ("dog", "cat"), (18, 3), [0, 1], id="to-ids"),
    ],
)
def test_class_map(make, classes, names, source_ids, ids):
    found = read_labels(make({"x.json": coco({}, {"category_id": 3})}), classes=classes)
    assert (found.classes, found.source_ids, found["a.jpg"].classes.tolist()) == (names, source_ids, ids)


def test_a_list_names_bare_ids_and_a_size_stands_in_for_images(make):
    found = read_labels(make({"a.txt": YOLO}), classes="cat,dog", size=SIZE)
    assert (found.classes, found.find("a").classes.tolist()) == (("cat", "dog"), [1])
    np.testing.assert_allclose(found.find("a").boxes, [BOX])


def test_labels_never_take_the_image_of_another_split(make):
    folder = make({"labels/train/a.txt": YOLO, "labels/val/a.txt": YOLO * 2, "images/val/a.jpg": SIZE})
    found = read_labels(folder, images=folder / "images/val", on_problem="ignore")
    assert (len(found["a.jpg"]), len(found.problems)) == (2, 1)


TABLES = {
    "bare": "x/a.jpg,cat\nx/b c.jpg,big dog\n",
    "title-and-semicolons": "Pets\n\nLabel;Path\ncat;x\\a.jpg\nbig dog;./x/b c.jpg",
    "spaces": "x/a.jpg cat\nx/b c.jpg big dog\n",
    "pandas-index": ",file,label\n0,x/a.jpg,cat\n1,x/b c.jpg,big dog\n",
    "other-headings": "Bild\tTier\nx/a.jpg\tcat\nx/b c.jpg\tbig dog\n",
}


@pytest.mark.parametrize(
    "files",
    [*({"x.csv": text} for text in TABLES.values()), {"cat/a.jpg": SIZE, "big dog/b c.jpg": SIZE}],
    ids=[*TABLES, "folders"],
)
def test_classes_of_whole_images(make, files):
    found = read_labels(make(files))
    assert (found.classes, len(found)) == (("big dog", "cat"), 2)
    assert [found.find(name).classes.tolist() for name in ("a.jpg", "b c")] == [[1], [0]]
    assert found.find("a").boxes is None


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("orientation", [3, 6])
def test_size_is_that_of_read_image(tmp_path, suffix, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.new("RGB", SIZE).save(path := tmp_path / f"a.{suffix}", exif=exif)
    assert read_size(path) == sensorio.read_image(path).shape[1::-1] == (SIZE if orientation == 3 else SIZE[::-1])


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_run_lengths_in_both_spellings(make):
    pixels = np.zeros((100, 200), np.uint8, order="F")
    pixels[10:50, 20:60] = np.random.default_rng(0).random((40, 40)) < 0.7
    packed = coco_mask.encode(pixels)["counts"].decode()
    plain = np.diff([0, *np.flatnonzero(np.diff(pixels.ravel("F"))) + 1, pixels.size]).tolist()
    entries = [
        {"segmentation": {"size": [100, 200], "counts": own}, "iscrowd": 1, "bbox": None} for own in (packed, plain)
    ]
    labels = read_labels(make({"x.json": coco(*entries, {})}))["a.jpg"]
    np.testing.assert_array_equal(labels.dense_masks(), [pixels, pixels, 0 * pixels])
    assert (labels.boxes.tolist(), labels.fields["crowd"].tolist()) == ([BOX] * 3, [True, True, False])


def test_four_points_are_a_rotated_box_unless_stated(make):
    folder = make(yolo("") | {"a.txt": "0 .2 .1 .3 .3 .2 .5 .1 .3"})
    points = [[[40, 10], [60, 30], [40, 50], [20, 30]]]
    np.testing.assert_allclose(read_labels(folder)["a.jpg"].corners, points)
    np.testing.assert_allclose(read_labels(folder, "yolo-seg")["a.jpg"].masks[0], points)


def test_find_after_pickling(make):
    stems = ["train/a", "val/a", "train/b", "train/1.175", "train/1"]
    files = {f"images/{own}.jpg": SIZE for own in stems} | {
        f"labels/{own}.txt": YOLO * n for n, own in enumerate(stems)
    }
    found = pickle.loads(pickle.dumps(read_labels(make(files))))
    asked = ["/x/train/images/a.png", "val\\a.jpg", "velodyne/b.bin", "1.175", "1.jpg"]
    assert [len(found.find(name)) for name in asked] == [0, 1, 2, 3, 4]
    assert found.find("val/b.jpg") is found.find("c") is None
    assert "a.jpg" not in found
    assert len(found.files()) == 5
    with pytest.raises(UsageError, match="fits the labels of"):
        found.find("a.jpg")


def test_kitti_boxes_hold_the_expected_points(shared_data):
    folder = shared_data / "fusion" / "kitti_object"
    expected = json.loads((folder / "000002.projection.expected.json").read_text())["boxes"]
    rows = dict(line.split(":") for line in (folder / "calib" / "000002.txt").read_text().splitlines() if line)
    rectify, to_camera = (np.array(rows[key].split(), float).reshape(3, -1) for key in ("R0_rect", "Tr_velo_to_cam"))
    points = np.fromfile(folder / "velodyne" / "000002.bin", "<f4").reshape(-1, 4)[:, :3]
    found = read_labels(folder)
    labels = found["000002.png"]
    inside = labels.boxes3d.contains((points @ to_camera[:, :3].T + to_camera[:, 3]) @ rectify.T).sum(axis=1)
    assert [found.classes[own] for own in labels.classes] == [own["type"] for own in expected]
    assert inside.tolist() == [own["points_inside"] for own in expected]
    assert (labels.frame, labels.size) == ("rect", (1242, 375))
    np.testing.assert_allclose(np.linalg.det(labels.boxes3d.rotations), 1)
