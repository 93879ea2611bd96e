import dataclasses
import json
import pickle
from fractions import Fraction

import numpy as np
import pytest

import sensorio
from sensorio.cache.arrays import ArrayWriter, open_arrays
from sensorio.cache.json_values import STORED_TYPES, from_json, to_json
from sensorio.cache.tables import COLUMN_ARRAYS, COLUMN_FIELDS, UnevenPartsError, map_table, write_table
from sensorio.recording.cache import ROW_FILES_FIELDS, STREAM_FIELDS
from sensorio.recording.streams.model import Opened, RowFiles
from sensorio.spec.structs import Meaning
from sensorio.table.column import Column
from sensorio.table.table import Table, columns_of
from tests.support import make_spec

STRINGS = np.dtypes.StringDType()


@pytest.fixture
def stored(tmp_path):
    """Write something, pass its description through strict JSON, and read it back."""

    def through(write, read, value):
        writer = ArrayWriter(tmp_path)
        described, records = json.loads(json.dumps([write(value, writer), writer.finish()], allow_nan=False))
        arrays = open_arrays(tmp_path, records)
        for name, array in arrays.items():
            np.testing.assert_array_equal(np.load(tmp_path / name, allow_pickle=False), array, strict=True)
        return read(described, arrays)

    return through


def assert_same_table(got, expected):
    facts = ("name", "clock", "columns", "units")
    assert [len(got), *(getattr(got, fact) for fact in facts)] == [
        len(expected),
        *(getattr(expected, f) for f in facts),
    ]
    np.testing.assert_array_equal(got.time, expected.time, strict=True)
    for name, column in columns_of(expected).items():
        mapped = columns_of(got)[name]
        for fact in ("kind", "meaning", "path", "code", "converted"):
            assert repr(getattr(mapped, fact)) == repr(getattr(column, fact))
        for part in ("raw", "present", "quality", "values"):
            np.testing.assert_array_equal(getattr(mapped, part), getattr(column, part), strict=True)
    assert got.to_pandas().equals(expected.to_pandas())


def decoded(fields, rows=9, **layout):
    spec = make_spec(fields, **layout)
    return sensorio.read_table(np.random.default_rng(0).bytes(rows * spec.size), spec)


def table_of(**columns):
    return Table("made", columns, len(next(iter(columns.values())).raw))


TABLES = {
    "scaled": lambda: decoded(
        "fields: [t: {type: u32, unit: ms}, a: {type: i16, count: 3, scale: 0.1, bias: -40, missing: 7, range: [0, 1]}]\n"
        "time: {field: t, clock: boot}"
    ),
    "large": lambda: decoded("fields: [a: u64, b: f16]", rows=20_000),
    "flags": lambda: decoded(
        "fields: [m: {type: u8, bits: 3, enum: {0: idle, 1: run}}, n: {type: u8, bits: 5}, ok: bool]"
    ),
    "nested": lambda: decoded(
        "types: {v: {fields: [x: i16, y: {type: u8, count: 2}]}}\nfields: [p: {type: v, count: 2}]"
    ),
    "fixed-text": lambda: decoded("fields: [label: {type: char, count: 6}]"),
    "plc-types": lambda: decoded("fields:\n  - a: DT\n  - b: TIME\n  - c: STRING[4]", endian="big", layout="s7"),
    "no-rows": lambda: decoded("fields: [a: {type: u16, count: 2}]")[:0],
    "strings": lambda: Table.from_columns({"a/b": np.array(["", "größe\0", "x" * 99], STRINGS), "A/B": ["a", "é", ""]}),
    "byte-strings": lambda: table_of(a=Column(np.array([b"", b"a\0", b"\xff"], object), "text")),
    "nan-marker": lambda: table_of(
        a=Column(np.array([1, np.nan]), meaning=Meaning(missing=(np.nan,), range=(-np.inf, 2)))
    ),
    "polled": lambda: table_of(
        a=Column(np.arange(2.0), present=np.array([True, False]), quality=np.array([0, 3], "u1"))
    ),
}


@pytest.mark.parametrize("pieces", [1, 3])
@pytest.mark.parametrize("case", TABLES)
def test_a_mapped_table_equals_the_decoded_one(stored, case, pieces):
    table = TABLES[case]()
    got = stored(write_table, map_table, [table[rows] for rows in np.array_split(np.arange(len(table)), pieces)])
    assert_same_table(pickle.loads(pickle.dumps(got)), table)
    assert_same_table(got[::2], table[::2])
    assert_same_table(got, table)


def test_parts_without_a_mask_miss_nothing(stored):
    whole, holed = Column(np.ones(2)), Column(np.ones(2), present=np.array([False, True]))
    got = stored(write_table, map_table, [table_of(a=whole), table_of(a=holed), table_of(a=whole)])
    assert got.valid("a").tolist() == [True, True, False, True, True, True]


@pytest.mark.parametrize(
    "later",
    [
        pytest.param({"a": Column(np.ones(2, "f4"))}, id="type"),
        pytest.param({"a": Column(np.ones((2, 2)))}, id="shape"),
        pytest.param({"a": Column(np.ones(2), meaning=Meaning(scale=Fraction(2)))}, id="scale"),
        pytest.param({"a": Column(np.ones(2)), "b": Column(np.ones(2))}, id="new-column"),
    ],
)
def test_parts_that_differ_are_not_joined(stored, later):
    with pytest.raises(UnevenPartsError):
        stored(write_table, map_table, [table_of(a=Column(np.ones(2))), table_of(**later)])


def test_a_cloud_keeps_all_that_it_carries(stored):
    link = sensorio.Transform.from_parts(source="lidar", target="base", roll_pitch_yaw=[0.1, 0.2, 0.3])
    cloud = sensorio.PointCloud(
        {"e": np.arange(4.0), "n": np.ones(4, "f4"), "u": np.zeros(4, "i2"), "rgb": np.ones((4, 3), "u1")},
        frame="lidar", time=2**62 + 1, xyz=("e", "n", "u"), vectors=["rgb"], height=2, viewpoint=[0, 0, 1, 1, 0, 0, 0],
        point_times=[1, 2, 3, 4], transforms=[link], header={"tuple": (1, b"\0"), 3: [np.float32(0.1), float("inf")]},
        elements={"face": {"corners": np.array([np.arange(3), np.arange(4)], object)}},
    )  # fmt: skip
    got = stored(to_json, from_json, cloud)
    assert repr(vars(got)) == repr(vars(cloud))
    assert got.transforms[0].matrix.tolist() == link.matrix.tolist()


@pytest.mark.parametrize(
    ("kind", "names", "others"),
    [
        *((*STORED_TYPES[name], ()) for name in ("Marker", "Meaning", "Scalar")),
        (Column, COLUMN_FIELDS | COLUMN_ARRAYS, ()),
        (Opened, STREAM_FIELDS, ("table", "items", "labels", "files")),
        (RowFiles, ROW_FILES_FIELDS, ("paths",)),
    ],
)
def test_every_field_has_a_stored_name(kind, names, others):
    assert {field.name for field in dataclasses.fields(kind)} == {*names.values(), *others}


def test_a_type_that_is_not_listed_is_refused(stored):
    with pytest.raises(sensorio.SensorioError, match="cannot hold the set in 'odd'"):
        stored(to_json, from_json, {"odd": {1}})
