import io

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from sensorio.base.errors import DecodeError, FileError, UsageError
from sensorio.vision.images import read_image

RGB = np.random.default_rng(0).integers(0, 256, (16, 24, 3), np.uint8)
DEEP = RGB.astype(np.uint16) * 256 + 7


def saved(image, form="PNG", **options):
    stream = io.BytesIO()
    image.save(stream, form, **options)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("form", "stored"),
    [
        *(("PNG", mode) for mode in ("RGB", "RGBA", "L", "LA", "P", "1")),
        *(("JPEG", mode) for mode in ("RGB", "L", "CMYK")),
        *((form, "RGB") for form in ("BMP", "TIFF", "WEBP", "PPM")),
    ],
)
def test_files_become_rgb_or_grey(form, stored):
    data = saved(Image.fromarray(RGB).convert(stored), form)
    for mode, name in ((None, "RGB"), ("grey", "L")):
        found = read_image(data, mode=mode)
        assert (found.dtype, found.flags.writeable, found.flags.c_contiguous) == (np.uint8, True, True)
        np.testing.assert_allclose(found, np.array(Image.open(io.BytesIO(data)).convert(name), int), atol=1)


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        pytest.param(saved(Image.fromarray(DEEP[..., 0])), DEEP[..., 0], id="depth"),
        pytest.param(cv2.imencode(".png", DEEP[..., ::-1])[1].tobytes(), DEEP, id="optical-flow"),
        pytest.param(cv2.imencode(".tiff", DEEP[..., ::-1])[1].tobytes(), DEEP, id="deep-tiff"),
        pytest.param(b"P5 2 1 4095\n\x00\x07\x0f\xff", np.uint16([[7, 4095]]), id="twelve-bit-pgm"),
        pytest.param(saved(Image.fromarray(np.float32([[0.5, 9]])), "TIFF"), np.float32([[0.5, 9]]), id="float"),
    ],
)
def test_deep_images_keep_their_values(data, expected):
    np.testing.assert_array_equal(read_image(data), expected, strict=True)


def test_modes_of_masks_and_depths():
    mask = Image.fromarray(np.uint8([[0, 3, 255]]))
    mask.putpalette(bytes(range(255, -1, -1)) * 3)
    data = saved(mask, transparency=bytes([0, 128]))
    assert read_image(data, mode="raw").tolist() == [[0, 3, 255]]
    assert read_image(data)[0, 1].tolist() == [246, 245, 244]
    assert read_image(saved(Image.fromarray(np.array([[True, False]]))), mode="raw").tolist() == [[1, 0]]
    np.testing.assert_array_equal(read_image(saved(Image.fromarray(DEEP[..., 0])), mode="grey"), RGB[..., 0])


@pytest.mark.parametrize("form", ["JPEG", "PNG", "TIFF"])
@pytest.mark.parametrize("tag", range(2, 9))
def test_orientation(form, tag):
    exif = Image.Exif()
    exif[0x0112] = tag
    data, plain = saved(Image.fromarray(RGB), form, exif=exif), saved(Image.fromarray(RGB), form)
    shown = np.array(ImageOps.exif_transpose(Image.open(io.BytesIO(data))), int)
    np.testing.assert_allclose(read_image(data), shown, atol=1)
    np.testing.assert_array_equal(read_image(data, orientation="stored"), read_image(plain, orientation="refuse"))
    with pytest.raises(DecodeError, match="only one way up"):
        read_image(data, orientation="refuse")


@pytest.mark.parametrize("form", ["JPEG", "PNG", "BMP", "PPM"])
@pytest.mark.parametrize("share", [0, 0.02, 0.6, 0.95])
def test_a_cut_off_file_is_an_error(tmp_path, form, share):
    data = saved(Image.fromarray(RGB), form)
    (tmp_path / "a").write_bytes(data[: int(len(data) * share)])
    with pytest.raises(DecodeError) as caught:
        read_image(tmp_path / "a")
    assert caught.value.file == str(tmp_path / "a")


def test_mistakes(tmp_path):
    damaged = bytearray(saved(Image.fromarray(RGB)))
    damaged[200] ^= 1
    with pytest.raises(DecodeError, match="damaged"):
        read_image(damaged)
    with pytest.raises(FileError, match="cannot open"):
        read_image(tmp_path / "none.png")
    with pytest.raises(UsageError, match="did you mean 'grey'"):
        read_image(b"", mode="gray")
    with pytest.raises(UsageError, match="use the mode raw"):
        read_image(saved(Image.fromarray(np.float32([[0.5]])), "TIFF"), mode="rgb")
