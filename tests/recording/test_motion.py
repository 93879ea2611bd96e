import numpy as np
import pytest

from sensorio import FrameTree, Trajectory
from sensorio.alignment.matching import RowLimits
from sensorio.recording.motion import FrameRoute, Track

TIMES = [0, 10, 20, 30, 40]
NAN = float("nan")


@pytest.mark.parametrize(
    ("track", "hold", "seen", "now", "expected"),
    [
        pytest.param({}, None, 5, 25, 50 - 650, id="interpolates"),
        pytest.param({}, None, 5, 41, NAN, id="does-not-extrapolate"),
        pytest.param({"starts": (2,)}, None, 5, 25, NAN, id="across-a-reboot"),
        pytest.param({"starts": (2,)}, None, 15, 15, NAN, id="during-a-reboot"),
        pytest.param({"starts": (2,)}, None, 20, 30, 400 - 900, id="after-a-reboot"),
        pytest.param({"order": np.array([4, 3, 2, 1, 0])}, None, 0, 10, 1600 - 900, id="reordered"),
        pytest.param({"times": np.array([0, 10, 10, 30, 40])}, None, 5, 10, 200 - 400, id="last-of-equal-times"),
        pytest.param({}, 5, 5, 25, 50 - 400, id="holds"),
        pytest.param({}, 4, 5, 25, NAN, id="holds-no-longer"),
        pytest.param({"received": np.array([6, 16, 26, 36, 46])}, 15, 5, 25, 50 - 100, id="not-yet-arrived"),
        pytest.param({"received": np.array([0, 26, 20, 30, 40])}, 5, 5, 25, 100 - 400, id="overtaken"),
        pytest.param({"received": np.array([99] * 5)}, 99, 5, 25, NAN, id="none-arrived"),
        pytest.param({"limits": RowLimits(np.array([25]), np.array([2]))}, 15, 5, 25, 50 - 100, id="at-a-deadline"),
    ],
)
def test_which_poses_count(track, hold, seen, now, expected):
    """The rig is at the square of the time, so that every choice of poses gives another answer."""
    places, turns = [[time**2, 0, 0] for time in TIMES], [[0, 0, 0, 1]] * 5
    poses = Trajectory.from_parts(TIMES, places, quaternions_xyzw=turns, source="base", target="world")
    tracks = {("base", "world"): Track(poses, **{"times": poses.time} | track)}
    route, instants = (
        FrameRoute(FrameTree([poses]), tracks, "base", "base", "world", hold),
        np.array([[seen], [now], [now]]),
    )
    assert route.matrices(*instants)[0, 0, 3] == pytest.approx(expected, nan_ok=True)
    assert route.covers(*instants)[0] != np.isnan(expected)
