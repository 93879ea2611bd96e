"""Show points in Open3D's window."""

from __future__ import annotations

import ctypes
import os
import sys
import time
from pathlib import Path

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.errors import UsageError
from sensorio.geometry.open3d.convert import load_open3d

_INSTEAD = "pass -o out.png to write a picture instead"


def check_display() -> None:
    """Refuse to go on without a display, where Open3D would draw off screen and wait for ever."""
    if sys.platform in ("win32", "darwin"):
        return
    wayland, x11 = os.environ.get("WAYLAND_DISPLAY"), os.environ.get("DISPLAY")
    if wayland and os.path.exists(Path(os.environ.get("XDG_RUNTIME_DIR", ""), wayland)):  # noqa: PTH110 - Path.exists can raise.
        return
    if not x11:
        raise UsageError(f"there is no display to open a window on (DISPLAY is not set); {_INSTEAD}")
    load_open3d()  # It needs the same library, and says how to get it.
    library = ctypes.CDLL("libX11.so.6")
    library.XOpenDisplay.restype = ctypes.c_void_p
    if not (connection := library.XOpenDisplay(None)):
        raise UsageError(f"there is no display to open a window on (DISPLAY={x11} cannot be opened); {_INSTEAD}")
    library.XCloseDisplay(ctypes.c_void_p(connection))


def show_points(xyz: Array, colors: Array, *, title: str, background: tuple[int, int, int]) -> None:
    """Show one or more finite points with their uint8 RGB colours, until the window is closed."""
    check_display()
    o3d = load_open3d()
    # OpenGL works in float32, which would put UTM coordinates on a half-metre grid.
    points = np.subtract(xyz, np.median(xyz, axis=0), dtype=np.float64, order="C")
    cloud = o3d.geometry.PointCloud(o3d.utility.Vector3dVector(points))
    cloud.colors = o3d.utility.Vector3dVector(colors / 255)
    window = o3d.visualization.Visualizer()
    with o3d.utility.VerbosityContextManager(o3d.utility.VerbosityLevel.Error):  # It warns on standard output.
        if not window.create_window(title, 1280, 800):
            raise UsageError(f"Open3D cannot open a window: the display has no OpenGL 3.3; {_INSTEAD}")
    try:
        window.add_geometry(cloud)
        options = window.get_render_option()
        options.background_color = np.divide(background, 255)
        options.point_size = 2 if len(points) > 5000 else 5
        # Unlike `run`, this loop comes back to Python, so Ctrl-C works.
        while window.poll_events():
            time.sleep(0.01)
    finally:
        window.destroy_window()
