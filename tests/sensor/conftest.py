import pytest
from live_sysfs import Machine


@pytest.fixture
def machine(sysfs):
    """On the virtual clock."""
    return Machine(sysfs, virtual=True)


@pytest.fixture
def measure(machine, env):
    return lambda *arguments, **options: machine.measure(env, *arguments, **options)
