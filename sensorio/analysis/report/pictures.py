"""The sections of a report that show point clouds and images."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from sensorio.analysis.draw.points import birds_eye
from sensorio.analysis.draw.preview import displayable
from sensorio.analysis.report.page import Page, figure
from sensorio.analysis.report.plots import picture
from sensorio.base.arrays import Array
from sensorio.base.errors import plural
from sensorio.base.markup import Html, shortened, table
from sensorio.formats.base import Series
from sensorio.geometry.cloud import PointCloud


def captioned(pixels: Array, caption: str, *, photo: bool = False) -> Html:
    caption = shortened(caption, 200)
    return figure(picture(pixels, caption, photo=photo), caption)


def add_series(page: Page, name: str, kind: str, series: Series | Sequence[Any]) -> None:
    """Draw the middle one of some clouds or images."""
    if not len(series):
        return
    middle = len(series) // 2
    item = series[middle]
    if kind == "clouds":
        caption = f"{name}: cloud {middle:,} of {len(series):,}, from above"
        page.add("Pictures", captioned(birds_eye(item.xyz, size=450), caption))
    else:
        caption = f"{name}: image {middle:,} of {len(series):,}"
        pixels, _ = displayable(np.atleast_3d(item))
        page.add("Pictures", captioned(pixels, caption, photo=True))


def add_cloud(page: Page, cloud: PointCloud) -> None:
    page.subject = f"A cloud of {plural(len(cloud), 'point')}{f' in the frame {cloud.frame}' if cloud.frame else ''}."
    page.checked = "Checked that the file is whole, and that each point has a finite position."
    if not len(cloud):
        page.problems.append("The cloud has no points.")
    elif not cloud.xyz_fields:
        page.problems.append("The cloud has no fields x, y and z, so it cannot be drawn.")
    else:
        if lost := int(np.count_nonzero(~np.isfinite(cloud.xyz).all(axis=1))):
            cause = " In an organised cloud, that marks a beam with no return." if cloud.height > 1 else ""
            page.problems.append(f"{lost:,} of {plural(len(cloud), 'point')} have no finite position.{cause}")
        page.add("Pictures", captioned(birds_eye(cloud.xyz, size=900), "From above"))
    page.add("Fields", table(("field", "type", ">lowest", ">highest", ">not finite"), _fields(cloud)))


def _fields(cloud: PointCloud) -> Iterator[tuple[str, ...]]:
    for name in cloud.fields:
        values = cloud[name]
        finite = values[np.isfinite(values)] if values.dtype.kind in "iuf" else values
        known = values.dtype.kind in "iuf" and finite.size
        bounds = (str(finite.min()), str(finite.max())) if known else ("", "")
        kind = f"{values.dtype}{''.join(f'[{count}]' for count in values.shape[1:])}"
        yield name, kind, *bounds, f"{values.size - finite.size:,}" if values.size > finite.size else ""
