import json

import pytest
from PIL import Image


@pytest.fixture
def make(tmp_path):
    """Write files: a size makes an image, a dict JSON, and text or bytes stand as they are."""

    def write(files):
        for name, content in files.items():
            path = tmp_path / "set" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, tuple):
                Image.new("RGB", content).save(path)
            else:
                content = json.dumps(content, indent=1) if isinstance(content, dict) else content
                path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / "set"

    return write
