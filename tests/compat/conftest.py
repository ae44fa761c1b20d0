"""The joules binary under the names of the tools that it stands in for."""

from pathlib import Path

import pytest
from cli_harness import Cli


def _under_name(name, joules_bin, env, directory):
    for key in [key for key in env if key.startswith(("MATCHA_", "TIMEMORY_"))]:
        del env[key]
    driver = Cli(str(Path(joules_bin).parent.parent / "compat-bin" / name), env, directory)
    with driver.cleanup:
        yield driver


@pytest.fixture
def sim(simulate):
    """Two quiet boards, which idle at 70 W and 100 W."""
    return simulate("datacenter:overshoot_pct=0,datacenter:overshoot_pct=0:idle_w=100", noise_w=0)


@pytest.fixture
def matcha(joules_bin, env, sim, tmp_path):
    yield from _under_name("matcha", joules_bin, env, tmp_path)


@pytest.fixture
def timemory(joules_bin, env, sim, tmp_path):
    yield from _under_name("timemory-nvml", joules_bin, env, tmp_path)
