"""An image file as a series of one image, and as a table with one row that describes it."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

from sensorio.formats.base import Format, LoadedSeries, Option, Reader, Series, StreamInfo
from sensorio.vision.images import EXTENSIONS, MODES, ORIENTATIONS, decode_image, image_bytes, read_image

if TYPE_CHECKING:
    from sensorio.files.input import Input, InputLike
    from sensorio.spec.load.api import SpecLike
    from sensorio.table.table import Table

IMAGE = "image"


class ImageFile(Format):
    """What `read_image` reads. BMP, WebP, PGM and PPM start with too few telling bytes, so their suffix decides."""

    title = "an image"
    magic = (b"\x89PNG\r\n", b"\xff\xd8\xff", b"II*\0\x08\0\0\0", b"MM\0*\0\0\0\x08")
    suffixes = EXTENSIONS
    options: ClassVar = {
        "mode": Option("For images: the channels to return.", choices=(*MODES, "gray")),
        "orientation": Option("For images: whether to follow the EXIF orientation.", choices=ORIENTATIONS),
    }
    kinds = ("images",)
    extra = "vision"
    one_item = True

    def open(self, source: Input, spec: SpecLike | None, **options: Any) -> Reader:
        if options.get("mode") == "gray":
            options["mode"] = "grey"
        return ImageReader(source, options)

    def load(self, file: InputLike, spec: SpecLike | None = None, **options: Any) -> Any:
        return read_image(file, **options)


class ImageReader(Reader):
    """`options` are those of `read_image`."""

    def __init__(self, source: Input, options: Mapping[str, Any]) -> None:
        super().__init__(source)
        self._options = options

    def streams(self) -> Mapping[str, StreamInfo]:
        return {IMAGE: StreamInfo("images")}

    def series(self, name: str) -> Series:
        return self._image if name == IMAGE else super().series(name)

    @cached_property
    def _image(self) -> Series:
        return LoadedSeries([decode_image(image_bytes(self.source), self.source.name, **self._options)])

    def decode(self, data: bytes) -> Mapping[str, Table]:
        from sensorio.table.table import Table

        pixels = decode_image(data, self.source.name, **self._options)
        height, width = pixels.shape[:2]
        channels = pixels.shape[2] if pixels.ndim == 3 else 1
        row = {"width": [width], "height": [height], "channels": [channels], "type": [pixels.dtype.name]}
        return {IMAGE: Table.from_columns(row)}
