"""Frames joined by fixed transforms and timed poses, with one path between any two."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.errors import GeometryError, listing, suggest
from sensorio.base.rotations import invert
from sensorio.geometry.trajectory import Trajectory, as_time
from sensorio.geometry.transform import Transform, derived

Link: TypeAlias = Transform | Trajectory
Step: TypeAlias = tuple[Link, bool]
"""A link, and whether the path goes from its source to its target."""


class FrameTree:
    """Answers from any frame at one time to any frame at another. The whole chain is composed in float64.

    Attributes:
        links: The transforms and trajectories, as they were added.
    """

    def __init__(self, links: Iterable[Link] = ()) -> None:
        self.links: list[Link] = []
        self._steps: dict[str, dict[str, Step]] = {}
        for link in links if isinstance(links, Iterable) else [links]:
            self.add(link)

    @property
    def frames(self) -> list[str]:
        return list(self._steps)

    def add(self, link: Link) -> None:
        """Join two frames, in either direction. The very same transform may be added again."""
        if not isinstance(link, Transform | Trajectory):
            raise GeometryError(f"a frame tree holds Transforms and Trajectories, not a {type(link).__name__}")
        source, target = link.source, link.target
        if self._steps.get(source, {}).get(target) == (link, True):
            return
        if source == target:
            raise GeometryError(f"a link from '{source}' to itself is a cycle; name two different frames")
        if source in self._steps and target in (paths := self._paths(source)):
            route = " - ".join([source, *(hop.target if forward else hop.source for hop, forward in paths[target])])
            raise GeometryError(
                f"a link from '{source}' to '{target}' would close a cycle, since they are already joined ({route}). "
                "Two paths could disagree, so leave one link out"
            )
        self.links.append(link)
        self._steps.setdefault(source, {})[target] = (link, True)
        self._steps.setdefault(target, {})[source] = (link, False)

    def transform(
        self,
        source: str,
        target: str,
        time: int | None = None,
        *,
        target_time: int | None = None,
        fixed: str | None = None,
    ) -> Transform:
        """Return the transform that takes points from `source` at `time` into `target` at `target_time`.

        Args:
            source: A frame.
            target: A frame.
            time: Nanoseconds. Needed only if the path has timed poses.
            target_time: The default is `time`.
            fixed: With two times, the frame in which the points stand still. The default is the one that the poses are
                given in, such as the world.

        Raises:
            GeometryError: The frames are not connected, or the poses do not cover a time.
        """
        times = None if time is None else np.array([as_time(time)])
        target_times = None if target_time is None else np.array([as_time(target_time)])
        return derived(matrices(self, source, target, times, target_times, fixed).reshape(4, 4), source, target)

    def _paths(self, start: str, *, timed: bool = True) -> dict[str, list[Step]]:
        """Return the path to each frame that can be reached, over fixed links only unless `timed`."""
        paths: dict[str, list[Step]] = {start: []}
        waiting = [start]
        for frame in waiting:
            for other, step in self._steps[frame].items():
                if other not in paths and (timed or isinstance(step[0], Transform)):
                    paths[other] = [*paths[frame], step]
                    waiting.append(other)
        return paths

    def __repr__(self) -> str:
        links = []
        for link in self.links:
            timed = " (timed)" if isinstance(link, Trajectory) else ""
            links.append(f"{link.source} to {link.target}{timed}")
        return f"<FrameTree: {listing(links, 12) or 'empty'}>"


def as_tree(links: Any) -> FrameTree:
    """Take a tree, a calibration, or one or more links."""
    links = getattr(links, "tree", links)
    return links if isinstance(links, FrameTree) else FrameTree(() if links is None else links)


def path(tree: FrameTree, source: str, target: str) -> list[Step]:
    if source == target:
        return []
    for frame in (source, target):
        if frame not in tree._steps:
            raise GeometryError(f"there is no frame '{frame}'; {suggest(str(frame), tree.frames)}")
    if target not in (paths := tree._paths(source)):
        raise GeometryError(
            f"'{source}' and '{target}' are not connected: one is joined to {listing(list(paths)[1:])}, and the other to "
            f"{listing(list(tree._paths(target))[1:])}. Add a transform between the two groups"
        )
    return paths[target]


def _unknown_motion(frame: str) -> GeometryError:
    return GeometryError(
        f"no timed poses move '{frame}', so its motion between two times is unknown; add a trajectory. "
        f"If it stands still, say so with fixed='{frame}'"
    )


def world_of(tree: FrameTree, frame: str, option: str = "fixed=") -> str | None:
    """Return the frame that the poses around `frame` are given in, which no trajectory moves. None if there are no poses."""
    reached = tree._paths(frame) if frame in tree._steps else {}
    trajectories = [link for link in tree.links if isinstance(link, Trajectory) and link.source in reached]
    if not trajectories:
        return None
    moving = {link.source for link in trajectories}
    groups = {frozenset(tree._paths(link.target, timed=False)): link.target for link in trajectories}
    still = [name for group, name in groups.items() if not group & moving]
    if len(still) > 1:
        raise GeometryError(f"the poses are given in {listing(still)}; say with {option} which of them stands still")
    return still[0]


def matrices(
    tree: FrameTree,
    source: str,
    target: str,
    times: Array | None,
    target_times: Array | None = None,
    fixed: str | None = None,
) -> Array:
    """Do what `FrameTree.transform` does for arrays of times, which broadcast. A path with no poses gives one 4x4."""
    if target_times is None or (times is not None and (times == target_times).all()):
        return _along(path(tree, source, target), times)
    if times is None:
        raise GeometryError("target_time needs time as well: the instant at which the points were seen")
    still = fixed or world_of(tree, source)
    if still is None:
        raise _unknown_motion(source)
    there, back = path(tree, source, still), path(tree, target, still)
    # Poses of only wheels or joints would make the vehicle the still frame, and so leave out its motion unnoticed.
    mounted = any(forward for _, forward in there)
    if not fixed and mounted and not any(isinstance(link, Trajectory) for link, _ in there + back):
        raise _unknown_motion(source)
    result: Array = invert(_along(back, target_times)) @ _along(there, times)
    return result


def _along(steps: list[Step], times: Array | None) -> Array:
    result = np.eye(4)
    for link, forward in steps:
        if isinstance(link, Transform):
            matrix = link.matrix
        elif times is None:
            raise GeometryError(f"'{link.source}' moves in '{link.target}', so this transform needs a time")
        else:
            matrix = link.matrices_at(times)
        result = (matrix if forward else invert(matrix)) @ result
    return result
