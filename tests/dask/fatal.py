"""A file system that workers can import, and that kills one of them."""

import os
import signal
from pathlib import Path

from fsspec.implementations.local import LocalFileSystem


class Fatal(LocalFileSystem):
    """While `NAME.fuse` exists, the first process to read far into `NAME` removes it and dies."""

    @classmethod
    def _strip_protocol(cls, path):
        return LocalFileSystem._strip_protocol(str(path).removeprefix("fatal://"))

    def cat_file(self, path, start=None, end=None):
        try:
            if start > 4000:
                Path(f"{path}.fuse").unlink()
                os.kill(os.getpid(), signal.SIGKILL)
        except FileNotFoundError:
            pass
        return Path(path).read_bytes()[start:end]
