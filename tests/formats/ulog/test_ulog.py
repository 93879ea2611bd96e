import struct

import numpy as np
import pytest
import pyulog

import sensorio
from sensorio.base.times import NO_TIME
from tests.formats.support import check_commands, check_damage, check_stream, expected_streams, in_every_way, read

FILES = [
    "sample_appended_multiple",
    "sample_log_small",
    "sample_log_small_cut",
    "sample_logging_tagged_and_default_params",
]


def message(letter, body):
    return struct.pack("<Hc", len(body), letter.encode()) + body


def start(*formats, flags=0, appended=0):
    head = b"ULog\x01\x12\x35\x01" + struct.pack("<Q", 77) + message("B", struct.pack("<5Q", 0, flags, appended, 0, 0))
    return head + b"".join(message("F", text.encode()) for text in formats)


def subscribe(number, topic, instance=0):
    return message("A", struct.pack("<BH", instance, number) + topic.encode())


def keyed(letter, key, value, before=b""):
    return message(letter, before + bytes([len(key)]) + key.encode() + value)


def rows(numbers, stream=0, code="i"):
    return b"".join(message("D", struct.pack(f"<HQ{code}", stream, 10**6 * n, n)) for n in numbers)


IMU = "imu:uint64_t timestamp;int32_t n;uint8_t[4] _padding0;"
HEAD = start(IMU) + keyed("P", "float GAIN", struct.pack("<f", 0.5)) + subscribe(0, "imu")


def stored(table, name):
    """pyulog gives bools and each character of a text as int8."""
    whole, _, index = name.rpartition("[")
    if whole in table and table[whole].dtype.kind == "U":
        return table.raw(whole)[:, int(index[:-1])].view(np.int8)
    return table.raw(name)


@pytest.mark.parametrize("name", FILES)
def test_real_logs_give_the_values_of_pyulog(shared_data, name):
    path = shared_data / "logs" / "ulog" / f"{name}.ulg"
    log, theirs, expected = read(path), pyulog.ULog(str(path)), expected_streams(path)
    assert {table for table in log if "/" in table} == set(expected)
    for table, facts in expected.items():
        check_stream(log[table], facts, stored)
    for topic in theirs.data_list:
        table = log[f"{topic.name}/{topic.multi_id}"]
        stamps = topic.data["timestamp"].astype(np.int64)
        assert np.array_equal(table.time, np.where(stamps == 0, NO_TIME, stamps * 1000))
        for column, values in topic.data.items():
            assert "_padding" in column or stored(table, column).tobytes() == values.tobytes(), column
    parameters = list(zip(log["parameters"]["name"].tolist(), log["parameters"]["value"].tolist(), strict=True))
    changes = [change[1:] for change in theirs.changed_parameters]
    assert dict(parameters[: len(parameters) - len(changes)]) == theirs.initial_parameters
    assert parameters[len(parameters) - len(changes) :] == changes
    texts = log["messages"]["text"].tolist() if "messages" in log else []
    assert texts == [entry.message for entry in theirs.logged_messages]
    assert log.report.counts.get("dropouts", 0) == len(theirs.dropouts)
    assert log.report.counts.get("tagged_messages", 0) == sum(map(len, theirs.logged_messages_tagged.values()))
    assert {key: log.header[key] for key in theirs.msg_info_dict} == theirs.msg_info_dict
    assert bool(log.report.gaps) <= ("cut" in name or "appended" in name)


def test_parameters_text_dropouts_and_info():
    data = HEAD + keyed("I", "char[3] sys_name", b"PX4") + keyed("I", "uint32_t ver", struct.pack("<I", 7))
    data += keyed("M", "char[2] boot", b"ab", b"\0") + keyed("M", "char[2] boot", b"cd", b"\1")
    data += keyed("P", "int32_t MODE", struct.pack("<i", -(2**31) + 1)) + keyed("Q", "int32_t MODE", bytes(4), b"\1")
    data += message("L", b"4" + struct.pack("<Q", 5) + b"low") + message("C", b"6" + struct.pack("<HQ", 9, 6) + b"hi")
    log = in_every_way(data + message("O", b"\x1e\0") + rows([1]) + message("Z", b"new") + rows([2]))
    assert log.header == {"timestamp": 77, "sys_name": "PX4", "ver": 7, "boot": ["abcd"]}
    assert log["parameters"].to_pandas().to_numpy().tolist() == [["GAIN", 0.5], ["MODE", -(2**31) + 1]]
    assert log["parameter_defaults"].to_pandas().to_numpy().tolist() == [["MODE", 0, 1]]
    assert log["messages"].to_pandas().to_numpy().tolist() == [[5000, "warning", 5, "low"]]
    assert log["tagged_messages"]["tag"].tolist() == [9]
    assert log["dropouts"]["duration"].tolist() == [30]
    assert (log.report.counts["ulog:Z"], log.report.gaps) == (1, [])


def test_nested_types_may_be_defined_later():
    data = start("top:uint64_t timestamp;pair[2] p;char[3] s;", "pair:int8_t a;uint8_t[1] _padding0;")
    log = in_every_way(data + subscribe(4, "top", 1) + message("D", struct.pack("<HQbxbx3s", 4, 1, -1, 2, b"ab")))
    assert log["top/1"].to_pandas().iloc[0].to_dict() == {
        "time": 1000,
        "timestamp": 1,
        "p[0].a": -1,
        "p[1].a": 2,
        "s": "ab",
    }


def test_appended_data_may_cut_a_message_short():
    body = subscribe(0, "imu") + rows(range(3))[:-4]
    data = start(IMU, flags=1, appended=len(start(IMU) + body)) + body + rows([8, 9])
    assert in_every_way(data)["imu/0"]["n"].tolist() == [0, 1, 8, 9]


def test_an_unknown_incompatible_feature_is_refused():
    with pytest.raises(sensorio.DecodeError, match="upgrade"):
        read(start(IMU, flags=2))


@pytest.mark.parametrize(
    "members",
    ["uint64_t timestamp;what n;", "bad again;", "uint64_t;", "uint64_t n;int32_t n;", "int8_t[12] _padding0;"],
)
def test_a_broken_definition_costs_only_its_topic(members):
    data = start(IMU, f"bad:{members}") + subscribe(0, "imu") + subscribe(1, "bad")
    log = read(data + rows([0]) + rows([5], 1) + rows([1]))
    assert log["imu/0"]["n"].tolist() == [0, 1]
    assert list(log) == ["imu/0"]
    assert "_padding" in members or "bad/0 has no table" in str(log.report.warnings)


@pytest.mark.parametrize(
    "bad",
    [
        pytest.param([message("M", b"\0\3abcxyz")], id="key-with-no-type"),
        pytest.param([message("I", b"\xffab"), message("P", b""), message("L", b"9")], id="several"),
        pytest.param([message("I", b"\0" + rows([7, 8]))], id="rows-inside"),
        pytest.param([message("D", bytes(5))], id="short-row"),
    ],
)
@pytest.mark.parametrize("after", [[3, 4], []])
def test_a_bad_message_with_a_good_length_costs_nothing_else(bad, after):
    before = HEAD + rows([1, 2])
    log = in_every_way(before + b"".join(bad) + rows(after))
    assert log["imu/0"]["n"].tolist() == [1, 2, *after]
    assert [(gap.offset, gap.length) for gap in log.report.gaps] == [(len(before), len(b"".join(bad)))]


def test_rows_with_no_subscription_are_a_warning():
    with pytest.raises(sensorio.DecodeError, match="ulog:5 has no table"):
        sensorio.read(HEAD + rows([1]) + rows([2], 5) + rows([3]), on_damage="raise")


def test_a_timestamp_of_zero_is_no_time():
    data = HEAD + rows([1, 0, 2])
    assert in_every_way(data)["imu/0"].time.tolist() == [10**9, NO_TIME, 2 * 10**9]
    assert read(data, between=(None, "1s"))["imu/0"]["n"].tolist() == [1]
    from_zero = HEAD[:8] + bytes(8) + HEAD[16:] + rows([0, 1])
    assert read(from_zero)["imu/0"].time.tolist() == [0, 10**9]


def test_a_joined_log_does_not_change_the_meaning_of_earlier_rows():
    second = start("imu:uint64_t timestamp;float n;") + subscribe(0, "imu") + rows([7, 8], code="f")
    log = in_every_way(HEAD + rows(range(4)) + second + HEAD + rows([9]))
    assert log["imu/0"]["n"].tolist() == [0, 1, 2, 9]  # The row before each file header is not confirmed.
    assert log["imu/0#2"]["n"].tolist() == [7]


def test_damage_keeps_the_sound_rows():
    check_damage(HEAD + rows(range(40)), None, "imu/0", "n", len(HEAD), 3)


def test_choosing_messages_columns_and_times():
    data = HEAD + rows(range(9))
    log = in_every_way(data, messages="imu/0", columns="n", between=("2s", "4s"))
    assert (list(log), log["imu/0"].columns, log["imu/0"]["n"].tolist()) == (["imu/0"], ["n"], [2, 3, 4])
    assert read(data, columns={"parameters": ["value"]})["parameters"].to_pandas().to_dict("list") == {"value": [0.5]}
    assert list(read(data, columns="name")) == ["parameters"]
    with pytest.raises(sensorio.SensorioError, match="imu/0"):
        read(data, messages="imu")
    with pytest.raises(sensorio.SensorioError, match="no chosen table has a column 'bits'"):
        read(data, columns="bits")


def test_an_unknown_file_says_what_was_tried():
    with pytest.raises(sensorio.DecodeError, match=r"tried .*ulog, dataflash.*--spec"):
        read(b"nothing that anyone knows" * 9)


def test_commands(monkeypatch, capfd, tmp_path):
    check_commands(monkeypatch, capfd, tmp_path, HEAD + rows(range(9)), "imu/0")
