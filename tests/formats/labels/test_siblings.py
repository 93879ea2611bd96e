"""Sets that are read one by one get the same ids. The training set has bee and dog, and the other ant and dog."""

import json

import pytest

import sensorio

CLASSES = {"train": ["bee", "dog"], "val": ["ant", "dog"]}
BOX = "<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>5</xmax><ymax>5</ymax></bndbox>"


def coco(names):
    return json.dumps(
        {
            "images": [{"id": 1, "file_name": "a.jpg", "width": 9, "height": 9}],
            "annotations": [{"image_id": 1, "category_id": id_, "bbox": [1, 1, 4, 4]} for id_ in (1, 2)],
            "categories": [{"id": id_, "name": name} for id_, name in enumerate(names, 1)],
        }
    )


def files_of(form, names):
    """Return the text of each file, by its path from the one that is read."""
    objects = "".join(f"<object><name>{name}</name>{BOX}</object>" for name in names)
    return {
        "folders": {f"{name}/a.jpg": "" for name in names},
        "list": {"": "".join(f"{name}.jpg,{name}\n" for name in names)},
        "coco": {"": coco(names)},
        "voc": {"a.xml": f"<annotation>{objects}</annotation>"},
        "dota": {"a.txt": "".join(f"1 1 5 1 5 5 1 5 {name} 0\n" for name in names)},
        "kitti": {"a.txt": "".join(f"{name} 0 0 0 1 1 5 5 1 1 1 0 0 9 0\n" for name in names)},
    }[form]


@pytest.mark.parametrize(
    ("form", "layout"),
    [
        ("folders", "{}"),
        ("list", "{}.csv"),
        ("list", "{0}/{0}_labels.csv"),
        ("coco", "annotations/instances_{}2017.json"),
        ("coco", "{}/_annotations.coco.json"),
        ("voc", "Annotations/{}"),
        ("dota", "{}/labelTxt"),
        ("kitti", "{}/label_2"),
    ],
)
def test_sibling_sets_share_their_ids(tmp_path, form, layout):
    for split, names in CLASSES.items():
        for name, text in files_of(form, names).items():
            file = tmp_path / layout.format(split) / name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)
    for split, ids in (("train", [0, 1]), ("val", [2, 1])):
        found = sensorio.read_labels(tmp_path / layout.format(split), form, size=(9, 9))
        assert (found.classes, found.objects.classes.tolist()) == (("bee", "dog", "ant"), ids)


def test_a_test_set_with_no_labels_changes_nothing(tmp_path):
    (tmp_path / "train.csv").write_text("path,label\na.jpg,dog\n")
    (tmp_path / "test.csv").write_text("path\nb.jpg\n")
    assert sensorio.read_labels(tmp_path / "train.csv").classes == ("dog",)


def test_class_files_that_disagree_are_refused(tmp_path):
    for split, names in (("train", "cat\ndog\n"), ("val", "dog\n")):
        (tmp_path / split).mkdir()
        (tmp_path / split / "classes.txt").write_text(names)
        (tmp_path / split / "a.txt").write_text("0 0.5 0.5 0.5 0.5\n")
    with pytest.raises(sensorio.SpecError, match="class 0 is 'cat' here, but 'dog' in"):
        sensorio.read_labels(tmp_path / "val", size=(9, 9))
    assert sensorio.read_labels(tmp_path / "val", size=(9, 9), classes=["cat", "dog"]).objects.classes.tolist() == [1]
