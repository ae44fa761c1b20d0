"""The tests of children, signals and terminals, on the command as tests/darwin builds it.

That runs the macOS files' own logic, but on Linux's kernel.
"""

import inspect
from pathlib import Path

import cli_harness
import pytest
import test_monitor
import test_record
import test_run_child
import test_telemetry
import test_wrap
import test_wrap_follow
import test_wrap_terminal
from cli_harness import children, wait_until

cli = cli_harness.cli
log = test_wrap_follow.log
path = test_record.path


@pytest.fixture
def joules_bin(joules_bin):
    binary = Path(joules_bin).parent.parent / "tests" / "darwin" / "joules"
    if b"__tsan_init" in binary.read_bytes():
        pytest.skip("ThreadSanitizer supports no thread in the child of a process with threads")
    return str(binary)


def suite(module, *words):
    """A class of the module's tests: those with one of the words in their names, or else all."""
    tests = {
        name: staticmethod(test)
        for name, test in inspect.getmembers(module, inspect.isfunction)
        if name.startswith("test_") and (not words or any(word in name for word in words))
    }
    assert all(any(word in name for name in tests) for word in words)
    return type("Suite", (), {**tests, "pytestmark": getattr(module, "pytestmark", [])})


class TestChild(suite(test_run_child)):
    @staticmethod
    def test_helpers_cannot_be_mistaken_for_joules(cli, verb):
        """By their arguments, which are all that a process can change on macOS."""
        job = cli.start(verb, "cat")
        job.stdin.write(b"up\n")
        job.out.expect(rb"up")
        lines = [Path(f"/proc/{pid}/cmdline") for pid in children(job.pid)]
        assert wait_until(lambda: not any(b"joules" in line.read_bytes() for line in lines))
        assert any(line.read_bytes().rstrip(b"\0") == b"(witness)" for line in lines)


TestTerminal = suite(test_wrap_terminal)
TestWrap = suite(
    test_wrap, "binary_output", "order", "closed", "reader", "straggler", "sensor_hangs"
)
TestFollow = suite(test_wrap_follow, "hangup", "ctrl_z")
TestRecord = suite(test_record, "a_signal", "hup")
TestMonitor = suite(test_monitor, "ctrl_z", "background", "term")
TestKinship = suite(test_telemetry, "shared_gpus")
