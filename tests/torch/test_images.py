"""A folder of images as a dataset. Each image is filled with its own number."""

import cv2
import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from sensorio.base.errors import SensorioError
from sensorio.torch import ImageDataset, collate


@pytest.fixture
def pets(tmp_path):
    """Images 0 to 9 are cats, and 10 to 19 dogs. Both folders use the same file names."""
    rows = ["path,label"]
    for number in range(20):
        name = f"{('cat', 'dog')[number // 10]}/{number % 10}.png"
        (tmp_path / "pets" / name).parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(tmp_path / "pets" / name), np.full((8 + number, 12, 3), number, np.uint8))
        rows.insert(1, f"{name},{name[:3]}")
    (tmp_path / "pets.csv").write_text("\n".join(rows))
    return tmp_path / "pets"


def numbers_of(dataset):
    return dataset[:]["image"][:, 0, 0, 0].tolist()


@pytest.mark.parametrize("cache", [None, True])
@pytest.mark.parametrize("labels", ["pets", "pets.csv"])
def test_one_class_an_image(pets, labels, cache):
    dataset = ImageDataset(pets, pets.parent / labels, size=(6, 4), dtype=torch.uint8, cache=cache)
    batch = dataset[:]
    assert (batch["image"].shape, dataset.classes) == ((20, 3, 4, 6), {"labels": ["cat", "dog"]})
    assert batch["labels"].dtype == torch.int64
    assert batch["labels"].tolist() == [number // 10 for number in numbers_of(dataset)]
    assert batch["valid"]["labels"].all()
    torch.testing.assert_close(next(iter(DataLoader(dataset, 20))), batch)


def test_the_random_split_mixes_classes_and_ignores_the_seed(pets):
    def split(name, seed, more=()):
        shares = {"train": 0.6, "val": 0.4} | dict(more)
        return numbers_of(ImageDataset(pets, pets, size=4, dtype="uint8", split=name, shares=shares, seed=seed))

    train, val = split("train", 1), split("val", 2)
    assert sorted(train + val) == list(range(20))
    assert min(val) < 10 <= max(val)
    assert split("val", 2, {"seed": 5}) != val


def test_mixup_gives_each_class_its_share(pets):
    batch = ImageDataset(pets, pets, size=4, weights=True, augment=[{"mixup": {"p": 0.7}}])[:]
    torch.testing.assert_close(batch["labels"].sum(dim=1), torch.ones(20))
    assert ((batch["labels"] > 0) & (batch["labels"] < 1)).any()


def test_boxes_collate_in_a_stock_loader(pets):
    (pets / "cat/3.txt").write_text("0 0.5 0.5 0.5 0.25\n")
    dataset = ImageDataset(pets / "cat", pets / "cat", size=8, classes=["cat"])
    batch = next(iter(DataLoader(dataset, 10, collate_fn=collate)))
    assert batch["labels"]["classes"].ravel().tolist() == [-1] * 3 + [0] + [-1] * 6
    assert batch["labels"]["boxes"][3].tolist() == [[2, 3, 6, 5]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        pytest.param({"szie": 4}, "did you mean 'size'", id="unknown-option"),
        pytest.param({"size": 4, "fit": "letterbx"}, "did you mean 'letterbox'", id="unknown-value"),
        pytest.param({"classes": ["cat"]}, "option of labels", id="no-labels"),
        pytest.param({"split": "test"}, "no split 'test'", id="unknown-split"),
    ],
)
def test_mistakes_are_named(pets, options, message):
    with pytest.raises(SensorioError, match=message):
        ImageDataset(pets, **options)


@pytest.mark.parametrize(("train", "val"), [("train", "val"), ("a/Training", "a/valid"), ("train2017", "val2017")])
def test_folders_that_are_splits_are_used_and_not_mixed(pets, train, val):
    (pets / train).parent.mkdir(exist_ok=True)
    (pets / "cat").rename(pets / train)
    (pets / "dog").rename(pets / val)
    assert numbers_of(ImageDataset(pets, split="val", size=4, dtype="uint8")) == list(range(10, 20))
    with pytest.raises(SensorioError, match="no file is in a folder such as 'test'"):
        ImageDataset(pets, split="test", size=4)
    with pytest.raises(SensorioError, match="already in folders for train, val"):
        ImageDataset(pets, split="val", shares={"train": 0.5, "val": 0.5}, size=4)
    mixed = ImageDataset(pets, split="val", shares={"train": 0.5, "val": 0.5, "mix": True}, size=4, dtype="uint8")
    assert min(numbers_of(mixed)) < 10


def splits_of(folder):
    return [set(numbers_of(ImageDataset(folder, split=name, size=4, dtype="uint8"))) for name in ("train", "val")]


def test_no_image_moves_when_others_come_or_go_or_the_folder_moves(pets):
    train, val = splits_of(pets)
    (pets / "cat/0.png").unlink()
    for number in range(20, 250):
        cv2.imwrite(str(pets / f"cat/new{number}.png"), np.full((4, 4, 3), number, np.uint8))
    later_train, later_val = splits_of(pets.rename(pets.parent / "moved"))
    assert (later_train & set(range(20)), later_val & set(range(20))) == (train - {0}, val - {0})
    assert 35 < len(later_val) < 65


def test_copies_of_an_image_stay_in_one_split(pets):
    for copy in range(30):
        (pets / f"cat/copy{copy}.png").write_bytes((pets / "cat/3.png").read_bytes())
    train, val = splits_of(pets)
    assert (3 in train, train & val, train | val) == (True, set(), set(range(20)))
    assert ImageDataset(pets, split="val", size=4).counts["dropped"]["copies of files in another split"] > 0


def test_an_empty_random_split_says_what_to_change(pets):
    with pytest.raises(SensorioError, match="'val' has no samples; none was drawn for it"):
        ImageDataset(pets, split="val", shares={"train": 0.9999, "val": 0.0001})
