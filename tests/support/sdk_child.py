"""Runs a test's body in a new interpreter, since a process loads one driver for life.

The child imports the test's module, so modules that use this avoid importing pytest: that would
take longer than most of the tests.
"""

import contextlib
import subprocess
import sys
import textwrap
import time
import warnings
from pathlib import Path

_MAIN = """
import sys, traceback
sys.path.insert(0, {directory!r})
try:
    __import__({module!r}).{name}.body()
except Exception as error:
    traceback.print_exc()
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if frame.f_code.co_name == {name!r}:
            print(*(f"{{k}} = {{v!r:.300}}" for k, v in frame.f_locals.items()), sep="\\n")
    sys.exit(1)
"""


def python(code, *options, env=None, cwd=None):
    command = [sys.executable, *options, "-c", textwrap.dedent(code)]
    return subprocess.run(command, env=env, cwd=cwd, capture_output=True, text=True, timeout=300)


def marks(*names):
    """A value for `pytestmark` that does not need pytest in the child."""
    pytest = sys.modules.get("pytest")
    return [getattr(pytest.mark, name) for name in names] if pytest else []


def in_child(boards="datacenter", markers=()):
    """The body runs in an empty directory, on these simulated boards; None means no sensor."""

    def decorate(body):
        def test(env, simulate, tmp_path):
            if boards:
                # A call that is held up misdates its count. The virtual clock's tests cover that.
                simulate(boards, noise_w=0, free_calls="call_ms" not in boards)
            else:
                env["CUDA_VISIBLE_DEVICES"] = ""
            path = Path(body.__globals__["__file__"])
            code = _MAIN.format(directory=str(path.parent), module=path.stem, name=body.__name__)
            done = python(code, env=env, cwd=tmp_path)
            assert done.returncode == 0, done.stderr + done.stdout
            assert "Exception ignored" not in done.stderr

        test.body, test.pytestmark = body, marks(*markers)
        return test

    return decorate


@contextlib.contextmanager
def raises(kind, text=""):
    try:
        yield
    except kind as error:
        assert text in str(error), error
    else:
        raise AssertionError(f"{kind.__name__} was not raised")


@contextlib.contextmanager
def caught_warnings():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield caught


def close_to(value, expected, share=0.02):
    return abs(value - expected) <= share * abs(expected)


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)
    return condition()


def thread_count():
    """Ours only: a sanitizer starts one of its own."""
    count = 0
    for name in Path("/proc/self/task").glob("*/comm"):
        with contextlib.suppress(OSError):
            count += name.read_text().startswith("joules-")
    return count


def python_calls(window):
    calls = []
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code.co_name))
    with window:
        pass
    sys.setprofile(None)
    return calls


def steady_sim(*watts):
    """Boards that have held these powers for longer than a sensor's period."""
    from nvsim import Sim

    sim = Sim.attach()
    for gpu, power_w in enumerate(watts):
        sim.set_power(power_w, gpu)
    time.sleep(0.25)
    return sim


def rows_of(path, kind):
    import joules

    return [row for row in joules.load(path) if row["type"] == kind]
