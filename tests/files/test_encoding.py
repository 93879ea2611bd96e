import pytest

from sensorio.base.errors import SpecError, UsageError
from sensorio.files.encoding import decode_text
from sensorio.files.lines import FIRST_BYTES
from sensorio.formats.tabular.options import TextOptions
from tests.formats.support import read_text_table

NUMBERS = "".join(f"{row},{row * 0.37:.4f}\n" for row in range(20_000))
WORDS = [
    *((word, "cp1252") for word in ("°C", "µs", "m/s²", "Größe", "Température", "5 €")),
    *((word, "gb18030") for word in ("温度(℃)", "故障", "电压(V)")),
    *(("Größe 温度", encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")),
]


@pytest.mark.parametrize(("word", "encoding"), WORDS)
def test_one_word_among_numbers_shows_the_encoding(word, encoding):
    for text in (f"n,{word}\n1,2\n", f"n,{word}\n{NUMBERS}", f"{NUMBERS}1,{word}\n"):
        assert decode_text(text.encode(encoding)) == text


@pytest.mark.parametrize(("word", "encoding"), WORDS)
@pytest.mark.parametrize("offset", [FIRST_BYTES - 1, FIRST_BYTES + 500], ids=["at-the-seam", "late"])
def test_a_streamed_table_may_show_its_encoding_late(tmp_path, word, encoding, offset):
    head = "n,note\n" + "1,ok\n" * (offset // 5 - 10)
    head += "1," + "x" * (offset - len(head) - 5) + "\n2,"
    (tmp_path / "a.csv").write_bytes(f"{head}{word}\n".encode(encoding))
    assert read_text_table(tmp_path / "a.csv")["note"][-1] == word


@pytest.mark.parametrize("rows", [200, 20_000])
def test_a_stray_byte_is_refused_with_its_line(tmp_path, rows):
    data = b"n,state\r\n" + "1,Störung\r\n".encode() * rows + b"2,20 \xb0C\r\n3,ok\r\n"
    (tmp_path / "a.csv").write_bytes(data)
    with pytest.raises(SpecError, match=rf"a.csv:{rows + 2}:.*0xb0.*encoding:"):
        read_text_table(tmp_path / "a.csv")
    with pytest.raises(SpecError, match=rf"a.dbc:{rows + 2}:1: the byte 0xb0 in this line is not utf-8; save"):
        decode_text(data, "a.dbc")


def test_a_stated_encoding_is_used_strictly(tmp_path):
    (tmp_path / "a.csv").write_bytes("n,note\n1,Скорость\n".encode("cp1251"))
    assert read_text_table(tmp_path / "a.csv", TextOptions(encoding="cp1251"))["note"][0] == "Скорость"
    with pytest.raises(SpecError, match=r"a.csv:2:.*not utf-8"):
        read_text_table(tmp_path / "a.csv", TextOptions(encoding="utf-8"))
    with pytest.raises(UsageError, match="--encoding is 'klingon'"):
        decode_text(b"a", "a.csv", "klingon", "--encoding")
