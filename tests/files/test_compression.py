"""A compressed stream that was cut keeps exactly what its library returns for the bytes before the cut."""

import bz2
import gzip
import lzma
import zlib

import numpy as np
import pytest
import zstandard

import sensorio
from sensorio.files.compression import BZ2, GZIP, XZ, ZSTD, Decompressor

SPEC = sensorio.parse_spec("{sensorio: 1, name: s, endian: little, layout: packed, fields: [n: u32, v: u16, w: u8]}")
RECORDS = np.zeros(20_000, [("n", "<u4"), ("v", "<u2"), ("w", "u1")])
RECORDS["n"], RECORDS["v"] = np.arange(len(RECORDS)), np.random.default_rng(0).integers(2000, 2100, len(RECORDS))
DATA = RECORDS.tobytes()
PACKED = gzip.compress(DATA, mtime=0)
TAILS = {"nothing": b"", "zeros": bytes(100_000), "erased": b"\xff" * 4096, "both": bytes(300) + b"\xff" * 300}


def runs_of(stored, block=1 << 20, codec=GZIP):
    blocks = (stored[start : start + block] for start in range(0, len(stored), block))
    decompressor, runs = Decompressor(codec, b"", blocks, "a.gz"), []
    while decompressor.has_more():
        runs.append((b"".join(decompressor.read()), decompressor.is_cut))
    return runs


@pytest.mark.parametrize("level", [0, 6])
@pytest.mark.parametrize("tail", TAILS)
@pytest.mark.parametrize("appended", [False, True])
def test_a_cut_anywhere_gives_only_true_bytes(level, tail, appended):
    packed, later = (gzip.compress(DATA, level, mtime=mtime) for mtime in (0, 1))
    for cut in [*range(11, len(packed) - 8, len(packed) // 37), len(packed) - 6]:
        true = zlib.decompressobj(31).decompress(packed[:cut].rstrip(b"\0\xff"))
        stored = packed[:cut] + TAILS[tail] + later * appended
        assert runs_of(stored, 4099) == [(true, True), *[(DATA, False)] * appended], cut


@pytest.mark.parametrize("tail", TAILS)
@pytest.mark.parametrize(
    "data",
    [
        pytest.param(b"", id="empty"),
        pytest.param(bytes(20_000_000), id="packs-to-zeros"),
        pytest.param(PACKED + bytes(9) + PACKED, id="holds-gzip"),
    ],
)
def test_whole_members_lose_nothing(data, tail):
    packed = gzip.compress(data, 0 if data.startswith(PACKED) else 9)
    assert runs_of(packed + TAILS[tail] + packed + TAILS[tail]) == [(data * 2, False)]


@pytest.mark.parametrize("chunk_size", [None, 1000])
def test_appended_records_stay_in_step_and_the_loss_is_a_gap(chunk_size):
    cut = next(
        n for n in range(9000, 9100) if len(zlib.decompressobj(31).decompress(PACKED[:n])) % 7 and PACKED[n - 1] % 255
    )
    rows, rest = divmod(len(zlib.decompressobj(31).decompress(PACKED[:cut])), 7)
    stored = PACKED[:cut] + bytes(512) + gzip.compress(DATA, mtime=1)
    with pytest.warns(sensorio.DamageWarning, match="gzip stream is cut off"):
        parts = (
            list(sensorio.iter_read(stored, SPEC, chunk_size=chunk_size))
            if chunk_size
            else [sensorio.read(stored, SPEC)]
        )
    assert np.concatenate([part["s"]["n"] for part in parts]).tolist() == [*range(rows), *range(20_000)]
    gaps = [(gap.offset, gap.length, gap.reason) for part in parts for gap in part.report.gaps]
    assert gaps == [(7 * rows, rest, "the last record is cut off"), (7 * rows + rest, 0, "the gzip stream is cut off")]
    assert parts[-1]["s"].first_row + len(parts[-1]["s"]) == rows + 20_000


@pytest.mark.parametrize("cuts", [[9000], [5000, 9000], [9000, 9000], [len(PACKED) - 3]])
def test_a_write_that_was_repeated_is_read_once(cuts):
    stored = b"".join(PACKED[:cut] + bytes(100) for cut in cuts) + PACKED
    with pytest.warns(sensorio.DamageWarning, match="written again from its start"):
        assert sensorio.read_table(stored, SPEC)["n"].tolist() == list(range(20_000))


def test_an_appended_member_brings_its_own_header():
    spec = sensorio.parse_spec(
        "{sensorio: 1, name: s, endian: little, layout: packed, header: [id: u8], fields: [n: u16]}"
    )
    first, second = (gzip.compress(b"\x07" + bytes([1, 1, 2, 1, 3, 1]), 0, mtime=mtime) for mtime in (0, 1))
    table = sensorio.read_table(first[:-9] + second, spec, on_damage="ignore")
    assert table["n"].tolist() == [257, 258, 257, 258, 259]


OTHERS = [
    pytest.param(XZ, lzma.compress, lzma.LZMADecompressor, id="xz"),
    pytest.param(BZ2, lambda data: bz2.compress(data, 1), bz2.BZ2Decompressor, id="bz2"),
    pytest.param(ZSTD, zstandard.compress, lambda: zstandard.ZstdDecompressor().decompressobj(), id="zstd"),
]
LONG = DATA + DATA[::-1] + DATA[7:]


@pytest.mark.parametrize(("codec", "compress", "library"), OTHERS)
@pytest.mark.parametrize("tail", TAILS)
def test_other_codecs_keep_the_bytes_before_a_cut(codec, compress, library, tail):
    packed, later = compress(LONG), compress(DATA[700:])
    for cut in range(100, len(packed) - 50, len(packed) // 7):
        decompressor = library()
        true = decompressor.decompress(packed[:cut].rstrip(b"\0\xff"))
        while codec is BZ2 and (more := decompressor.decompress(b"")):
            true += more
        assert LONG.startswith(true)
        stored = packed[:cut] + TAILS[tail]
        assert runs_of(stored, 4099, codec) == [(true, True)], cut
        assert runs_of(stored + later, 4099, codec) == [(true, True), (DATA[700:], False)], cut
        assert runs_of(stored + packed, 4099, codec) == [(LONG, False)], cut
    assert true


@pytest.mark.parametrize(("codec", "compress", "library"), OTHERS)
def test_other_codecs_lose_nothing_of_whole_members(codec, compress, library):
    noise = np.random.default_rng(1).bytes(3000)
    for data in (b"", bytes(5_000_000), noise[:99] + bytes(20), noise + compress(noise[::-1]) + noise[:9]):
        assert runs_of((compress(data) + bytes(64)) * 2, codec=codec) == [(data * 2, False)]


@pytest.mark.parametrize(("codec", "compress", "library"), OTHERS)
def test_other_codecs_keep_the_limit_on_unpacking(codec, compress, library, monkeypatch):
    monkeypatch.setenv("SENSORIO_MAX_UNPACKED_MIB", "1")
    with pytest.raises(sensorio.DecodeError, match=f"the {codec.name} stream unpacks to more than the limit"):
        sensorio.read(compress(bytes(8 << 20)), SPEC)


@pytest.mark.parametrize(
    "compress", [lzma.compress, bz2.compress, zstandard.ZstdCompressor(write_checksum=True).compress]
)
def test_a_flipped_bit_is_refused(compress):
    packed = bytearray(compress(DATA))
    packed[len(packed) // 2] ^= 4
    with pytest.raises(sensorio.DecodeError, match="stream is damaged"):
        sensorio.read(packed, SPEC)
