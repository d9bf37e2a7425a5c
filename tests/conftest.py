import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support import Daemon

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

DATA = Path(os.environ.get("LOADSEL_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.fixture(scope="session")
def real_data():
    """The folder of other people's recordings, which the project does not ship."""
    if not DATA.is_dir():
        pytest.skip("set LOADSEL_TEST_DATA to test on real recordings")
    return DATA


@pytest.fixture(scope="session")
def program():
    """Finds an outside program. Without it a test skips, but fails in CI."""

    def find(name):
        if path := shutil.which(name):
            return path
        return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")

    return find


@pytest.fixture
def start_daemon(tmp_path):
    """Starts `loadsel` on a free loopback port, and stops it after the test."""
    started = []

    def start(*arguments):
        started.append(Daemon(arguments, tmp_path))
        return started[-1].wait_until_serving()

    yield start
    for daemon in started:
        daemon.stop()
