import pytest

from sensorio.base.errors import DamageWarning, SpecError
from tests.recording.stream_support import opened, write_images

S = 10**9
MORNING = 1772352000 * S  # 2026-03-01T08:00:00Z
NUSCENES = "n015-2018-07-24-11-22-45+0800__CAM_FRONT__"


def stream(folder, names, times, text):
    write_images(folder / "cam", [f"{name}.png" for name in names.split()])
    (folder / "t.txt").write_text(text)
    found = opened(folder, f"path: cam, times: {times}")
    return [(int(image[0, 0, 0]), time) for image, time in zip(found.items, found.table.time, strict=True)], found


@pytest.mark.parametrize(
    ("names", "times", "text", "expected", "clock"),
    [
        pytest.param(
            "1305031102.175304 1305031102.2",
            "{from: filename, unit: s}",
            "",
            [1305031102175304000, 1305031102200000000],
            None,
            id="tum-names",
        ),
        pytest.param(
            f"{NUSCENES}1532402927612460",
            "{from: filename, unit: us}",
            "",
            [1532402927612460000],
            None,
            id="nuscenes-names",
        ),
        pytest.param(
            "cam2_1403715273262142977_0",
            "{from: filename, unit: ns}",
            "",
            [1403715273262142977],
            None,
            id="among-numbers",
        ),
        pytest.param(
            "7_250 8_000",
            r"{from: filename, unit: s, pattern: '(\d+)_(\d+)'}",
            "",
            [7250 * 10**6, 8 * S],
            None,
            id="two-groups",
        ),
        pytest.param(
            "IMG_20260301_080000 IMG_20260301_080001.250",
            "{from: filename, unit: date}",
            "",
            [MORNING, MORNING + 1250 * 10**6],
            "local",
            id="dated-names",
        ),
        pytest.param(
            "2 10",
            "t.txt",
            "2026-03-01 08:00:00.000000001\n2026-03-01 08:00:01\n",
            [MORNING + 1, MORNING + S],
            "local",
            id="dates",
        ),
        pytest.param("a", "t.txt", "2026-03-01T09:00:00+01:00", [MORNING], "utc", id="zone"),
        pytest.param(
            "a b", "t.txt", "frame,timestamp [ms]\n0,5\n1,7", [5 * 10**6, 7 * 10**6], None, id="headed-column"
        ),
        pytest.param(
            "a b", "{path: t.txt, column: 2}", "0 0.5 9\n1 1.5 9", [S // 2, 3 * S // 2], None, id="chosen-column"
        ),
        pytest.param("b a", "t.txt", "#timestamp [ns],filename\n5,b.png\n6,a.png", [5, 6], None, id="euroc-list"),
        pytest.param("b a unlisted", "t.txt", "1.0 cam/b.png\n2.0 cam\\a.png", [S, 2 * S], None, id="the-list-chooses"),
        pytest.param("a b", "t.txt", "a.png 1.0\nb.png 2.0", [S, 2 * S], None, id="name-first"),
        pytest.param("a", "t.txt", "1.0 rgb/x.png 2.0 cam/a.png", [2 * S], None, id="associations"),
        pytest.param("0 1 3", "t.txt", "1.0\n2.0\n\n4.0", [S, 2 * S, 4 * S], None, id="kitti-lost-scan"),
        pytest.param(
            "1 2 3",
            "{rate: 30Hz, start: 2026-03-01T08:00:00Z}",
            "",
            [MORNING, MORNING + 33333333, MORNING + 66666667],
            "utc",
            id="rate",
        ),
        pytest.param("0 5 10", "{every: 2s, start: 1s}", "", [S, 3 * S, 5 * S], None, id="every-fifth-frame"),
        pytest.param("3 7", "{every: 1s, first: 1}", "", [2 * S, 6 * S], None, id="rate-by-number"),
    ],
)
def test_each_file_gets_its_time(tmp_path, names, times, text, expected, clock):
    pairs, found = stream(tmp_path, names, times, text)
    assert (pairs, found.table.clock) == (list(enumerate(expected)), clock)


@pytest.mark.parametrize(
    ("names", "times", "text", "seconds"),
    [
        pytest.param("00 02", "t.txt", "1.0\n2.0\n3.0", [1, 3], id="from-zero"),
        pytest.param("0000000001", "t.txt", "1.0\n2.0\n3.0", [2], id="part-of-a-kitti-drive"),
        pytest.param("1 3", "t.txt", "1.0\n2.0\n3.0", [1, 3], id="from-one"),
        pytest.param("1 2", "{path: t.txt, first: 0}", "1.0\n2.0\n3.0", [2, 3], id="stated"),
        pytest.param("a c", "t.txt", "1.0 a.png\n2.0 b.png\n3.0 c.png", [1, 3], id="named"),
        pytest.param("4 5 7", "{rate: 1Hz}", "", [0, 1, 3], id="hole-at-a-rate"),
    ],
)
def test_a_missing_file_shifts_no_other(tmp_path, names, times, text, seconds):
    with pytest.warns(DamageWarning):
        assert stream(tmp_path, names, times, text)[0] == [(number, own * S) for number, own in enumerate(seconds)]
    with pytest.raises(SpecError, match="on_damage: warn"):
        stream(tmp_path, names, f"{times}, on_damage: raise", text)


@pytest.mark.parametrize(
    ("names", "times", "text", "words"),
    [
        ("a b", "t.txt", "1.0\n2.0\n3.0", "3 times for 2 files"),
        ("0 1 2", "t.txt", "1.0\n2.0", "2 times for 3 files"),
        ("1 2", "t.txt", "1.0\n2.0\n3.0", "first: 0"),
        ("0 9", "t.txt", "1.0\n2.0\n3.0", "none for 9.png"),
        ("0 2", "t.txt", "1.0\n\n3.0\n4.0", "3 times for 2 files"),
        ("a", "t.txt", "1.0 b.png", "none is at"),
        ("a", "none.txt", "", "cannot open"),
        ("a", "{path: t.txt, column: 3}", "1.0", "no column '3'"),
        ("5 thumb", "{from: filename, unit: s}", "", "thumb.png holds no time"),
        ("left_500 right_500", "{from: filename, unit: s}", "", "the same time"),
        ("1305031102_175304", "{from: filename, unit: s}", "", "several parts"),
        ("7_25", r"{from: filename, unit: s, pattern: '(\d+)_(\d+)'}", "", "not padded"),
        ("1403715273262142976", "{from: filename, unit: s}", "", "over 292 years"),
        ("20261301_080000", "{from: filename, unit: date}", "", "no date"),
        ("100 133 167", "{rate: 30Hz}", "", "unevenly"),
        ("1", "{from: filename}", "", "needs 'unit'"),
        ("1", "{from: t.txt}", "", "path: t.txt"),
        ("1", "{rate: 10}", "", "such as 10Hz"),
        ("1", "{rat: 10Hz}", "", "did you mean 'rate'"),
        ("1", "{from: filename, unit: s, pattern: '('}", "", "no regular expression"),
    ],
)
def test_doubtful_times_are_refused(tmp_path, names, times, text, words):
    with pytest.raises(SpecError, match=words) as caught:
        stream(tmp_path, names, times, text)
    assert (caught.value.file, caught.value.line) == ("drive.yaml", 3)
