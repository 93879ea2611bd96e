"""Load and open streams without the rest of a recording."""

import numpy as np
from PIL import Image

from sensorio.config.convert import ConfigReader
from sensorio.config.nodes import parse_yaml
from sensorio.recording.streams.kinds import load_stream, open_source


def source(folder, keys):
    """Load a stream that stands on line 3."""
    reader, loaded = ConfigReader(), None
    with reader.collecting():
        node = parse_yaml(f"\n\n{{{keys}}}", "drive.yaml", reader.problems)
        loaded = load_stream(reader, "s", node, folder)
    reader.finish()
    return loaded


def opened(folder, keys):
    return open_source(source(folder, keys))


def write_images(folder, names, dtype=np.uint8, shape=(2, 3)):
    """Each image is filled with its place among `names`."""
    for number, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.full(shape, number, dtype)).save(folder / name, "PNG")
