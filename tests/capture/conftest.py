import pytest

from tests.capture.rig import Rig


@pytest.fixture
def rig():
    with Rig() as own:
        yield own
