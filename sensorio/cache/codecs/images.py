"""Images in a cache entry, as one input takes them: undistorted and resized, and channels first as a batch has them.

An image that cannot be read has the size 0x0 and a row of zeros. Whoever asks for it is sent to its source.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.errors import DecodeError, FileError, GeometryError, UsageError, warn
from sensorio.base.threads import in_order
from sensorio.cache.arrays import ArrayWriter
from sensorio.cache.store import Json


class Recipe(NamedTuple):
    """What an input does to each image of a stream.

    Attributes:
        settings: All that decides the result, as JSON values.
        prepare: Takes a row and its image, and returns (height, width, channel).
        blank: Zeros of that shape and type.
    """

    name: str
    settings: Json
    prepare: Callable[[int, Array], Array]
    blank: Array


class Pictures(NamedTuple):
    """`pixels` is (image, channel, height, width), and `sizes` has the width and height of each source."""

    pixels: Array
    sizes: Array


@dataclass(eq=False, repr=False)
class KeptImages(Sequence[Array]):
    """The images of a stream whose recording has a cache. Items still come from the source, as its files have them.

    Attributes:
        pictures: Finds or builds the entry for a recipe. It returns None if the cache cannot hold it.
    """

    items: Sequence[Array]
    pictures: Callable[[Recipe], Pictures | None]

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: Any) -> Any:
        return self.items[index]

    def __reduce__(self) -> tuple[object, ...]:
        return KeptImages, (self.items, _no_pictures)  # Workers get their pictures mapped, and build nothing.


def _no_pictures(_: Recipe) -> None:
    return None


def write_images(
    items: Sequence[Array], recipe: Recipe, arrays: ArrayWriter, first: int, *, share_a_file: bool
) -> Iterator[None]:
    """Append the images from `first` on, and yield after each. Images that `share_a_file` are read one at a time."""
    lock = threading.Lock() if share_a_file else contextlib.nullcontext()

    def prepare(row: int) -> tuple[Array, tuple[int, ...], str]:
        try:
            with lock:
                image = items[row]
            pixels = recipe.prepare(row, image)
        except (DecodeError, FileError, GeometryError, UsageError) as error:
            failure = f"image {row:,} cannot be used, so a sample that needs it will fail: {error}"
            return recipe.blank.transpose(2, 0, 1), (0, 0), failure
        return np.ascontiguousarray(pixels.transpose(2, 0, 1)), (image.shape[1], image.shape[0]), ""

    with contextlib.closing(in_order(prepare, range(first, len(items)))) as results:
        for pixels, size, failure in results:
            if failure:
                warn(failure)
            arrays.append("pixels", pixels[None])
            arrays.append("sizes", np.array([size], np.int32))
            yield


def describe_images(arrays: ArrayWriter, recipe: Recipe) -> Json:
    files = {record["holds"]: name for name, record in arrays.records.items()}
    return files | {"layout": "NCHW", "count": arrays.records[files["sizes"]]["shape"][0]} | recipe.settings


def map_images(described: Json, arrays: Mapping[str, Array]) -> Pictures:
    return Pictures(arrays[described["pixels"]], arrays[described["sizes"]])
