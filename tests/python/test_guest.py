"""The SDK as a guest in someone else's process: signals, threads, fork, exit and memory."""

import gc
import os
import signal
import sys
import threading
import time
from pathlib import Path

import joules
from sdk_child import (
    caught_warnings,
    close_to,
    eventually,
    in_child,
    marks,
    python,
    raises,
    rows_of,
    steady_sim,
    thread_count,
)

pytestmark = marks("extension")


def status(*names):
    lines = Path("/proc/self/status").read_text().splitlines()
    return [line.split()[1] for line in lines if line.startswith(names)]


def stalled_window(meter, sim):
    """A window that cannot settle until the library gives up on the driver."""
    sim.fault(0, "hang")
    time.sleep(0.05)
    return meter.begin("x").end()


@in_child()
def test_no_process_and_no_signal_handler():
    # The C library installs a handler of its own with the first thread, whoever starts it.
    threading.Thread().start()
    before = status("SigCgt", "SigIgn", "SigBlk")
    with joules.Meter() as meter:
        assert meter.begin("x").end().result().energy_j > 0
        assert status("SigCgt", "SigIgn", "SigBlk") == before
        with raises(ChildProcessError):
            os.waitpid(-1, os.WNOHANG)


def test_measuring_imports_nothing_heavy(env, simulate):
    simulate()
    code = """
        import os, sys
        before = set(sys.modules)
        import joules
        with joules.Meter(gpus=0, labels={"a": 1}, history=60) as meter, meter.step():
            pass
        print(*{name.split(".")[0] for name in set(sys.modules) - before})
    """
    done = python(code, "-S", env=env)
    assert "joules" in done.stdout, done.stderr
    assert set(done.stdout.split()) <= {"joules", "__future__", "_operator", "atexit", "time"}


@in_child()
def test_a_wait_times_out_lets_threads_run_and_yields_to_ctrl_c():
    sim, meter = steady_sim(), joules.Meter()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    window = stalled_window(meter, sim)
    with raises(TimeoutError, "'x'"):
        window.result(timeout=0.01)

    # No forced switch, so the other thread gets the GIL only if the wait gives it up.
    sys.setswitchinterval(1000)
    for wait in (window.result, meter.summary, meter.phases):
        go = threading.Lock()
        go.acquire()
        thread = threading.Thread(target=lambda go=go: go.acquire() and os.kill(os.getpid(), 2))
        thread.start()
        with raises(KeyboardInterrupt):
            go.release()
            wait()
        thread.join()
    assert not window.peek().settled
    sim.fault(0, "none")
    assert window.result().settled


@in_child()
def test_a_stalled_sensor_ends_the_wait():
    sim, meter = steady_sim(), joules.Meter()
    with caught_warnings():
        assert not stalled_window(meter, sim).result().complete
    sim.fault(0, "none")


@in_child()
def test_opening_and_closing_release_the_gil():
    sys.setswitchinterval(1000)
    turns, done = [], []

    def count():
        while not done:
            turns.append(time.sleep(0.0001))

    threading.Thread(target=count, daemon=True).start()
    # The counting thread needs the processor too, so on a busy machine it may miss one call.
    seen = set()
    for _ in range(50):
        turns.clear()
        meter = joules.Meter(sync=None)
        seen |= {"open"} if turns else set()
        turns.clear()
        meter.close()
        seen |= {"close"} if turns else set()
        if len(seen) == 2:
            break
    done.append(True)
    assert seen == {"open", "close"}


@in_child(markers=["forks"])
def test_a_forked_child_leaves_the_meter_and_record_alone():
    code = """
        import os, sys, joules
        meter = joules.Meter(output="run.jsonl")
        with meter, meter.window("outer") as outer:
            if os.fork() == 0:
                with meter.step(units=1) as step:
                    step.set_metric("loss", 1)
                meter.begin("child")
                meter.end("child")
                for read in (step.result, outer.peek, meter.summary, meter.phases):
                    try:
                        read()
                    except joules.JoulesError as error:
                        print(error)
                with joules.Meter(output="child.jsonl") as own:
                    print(own.begin("own").end().result().settled)
                sys.exit(5)
            assert os.waitstatus_to_exitcode(os.wait()[1]) == 5
    """
    done = python(code, "-W", "ignore::DeprecationWarning")
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.count("forked") == 4 and done.stdout.endswith("True\n")
    kinds = [row["type"] for row in joules.load("run.jsonl") if row["type"] != "sample"]
    assert kinds[-3:] == ["readings", "phase", "session_end"]
    assert [kind for kind in kinds[:-3] if kind != "readings"] == ["session_start", "window"]
    lines = Path("run.jsonl").read_text().splitlines()
    assert len(set(lines)) == len(lines)
    assert [row["name"] for row in rows_of("child.jsonl", "window")] == ["own"]


@in_child()
def test_exit_with_windows_open_finishes_the_record():
    code = """
        import sys, threading, joules
        meter = joules.Meter(output={path!r})
        meter.begin("open")
        inside = threading.Event()

        def work():
            with meter.window("in a daemon"):
                inside.set()
                while True:
                    meter.summary()

        threading.Thread(target=work, daemon=True).start()
        inside.wait()
        {ending}
    """
    for ending, exit_code in [("pass", 0), ("sys.exit(3)", 3), ("raise KeyError", 1)]:
        path = f"{exit_code}.jsonl"
        done = python(code.format(path=path, ending=ending))
        assert done.returncode == exit_code and "joules" not in done.stderr.lower()
        assert {row["name"] for row in rows_of(path, "window")} == {"open", "in a daemon"}
        assert joules.load(path)[-1]["type"] == "session_end"


@in_child("datacenter*2")
def test_several_meters_are_independent():
    steady_sim(200, 500)
    first, second = joules.Meter(gpus=0), joules.Meter(gpus=1)
    with first.window("a") as a, second.window("b") as b:
        time.sleep(0.15)
    first.close()
    with second.window("c") as c:
        time.sleep(0.15)
    assert close_to(a.result().avg_power_w, 200)
    assert close_to(b.result().avg_power_w, 500) and close_to(c.result().avg_power_w, 500)
    assert (list(first.phases()), list(second.phases())) == (["a"], ["b", "c"])


@in_child()
def test_close_races_other_threads():
    from concurrent.futures import ThreadPoolExecutor

    sys.setswitchinterval(1e-5)
    meter, closed, busy = joules.Meter(output="run.jsonl"), threading.Event(), threading.Barrier(6)

    def work():
        busy.wait()
        while not closed.is_set():
            with meter.window("x") as window:
                window.units = 1
                window.set_metric("loss", 1)
            meter.phases(wait=False)

    def read():
        busy.wait()
        while not closed.is_set():
            meter.summary()

    def close():
        busy.wait()
        time.sleep(0.05)
        meter.close()
        return Path("run.jsonl").read_text().splitlines()[-1]

    with caught_warnings(), ThreadPoolExecutor(6) as pool:
        others = [pool.submit(job) for job in (work, work, read)]
        try:
            last_lines = list(pool.map(lambda _: close(), range(3)))
        finally:
            closed.set()
        for future in others:
            future.result()
    assert all('"session_end"' in line for line in last_lines)
    assert len(rows_of("run.jsonl", "session_end")) == 1


@in_child()
def test_windows_of_a_closed_meter_run_their_code_and_warn_once():
    with joules.Meter() as meter:
        double = meter.window("x")(lambda value: 2 * value)
    with caught_warnings() as caught:
        assert [double(1), double(2)] == [2, 4]
        window = meter.begin("y").end()
    assert ["closed" in str(warning.message) for warning in caught] == [True]
    with raises(joules.JoulesError, "closed"):
        window.result()


@in_child()
def test_running_a_cell_again_stops_the_old_meter_though_its_windows_are_kept():
    gc.disable()
    notebook = {"joules": joules, "kept": []}
    cell = """
meter = joules.Meter(output="run.jsonl")
with meter.step() as step:
    pass
kept += [step, meter.begin("forgotten")]
"""
    with caught_warnings() as caught:
        exec(cell, notebook)
        exec(cell, notebook)
        assert len(rows_of("run.jsonl", "session_end")) == 1
        assert thread_count() > 0
        del notebook["meter"]
    assert eventually(lambda: thread_count() == 0)
    assert len(rows_of("run.jsonl", "session_end")) == 2
    assert ["'forgotten'" in str(warning.message) for warning in caught] == [True, True]
    assert all(window.result(timeout=0).settled for window in notebook["kept"])


@in_child()
def test_a_with_block_or_decorator_keeps_its_meter_and_a_cycle_does_not():
    with joules.Meter().window("x") as window:
        time.sleep(0.05)
    assert window.result().duration_s >= 0.05

    meter = joules.Meter(output="run.jsonl")
    meter.function = function = meter.window("decorated")(lambda: None)
    del meter
    gc.collect()
    function()
    assert not rows_of("run.jsonl", "session_end")
    del function
    gc.collect()
    assert [row["name"] for row in rows_of("run.jsonl", "window")] == ["decorated"]
    assert eventually(lambda: thread_count() == 0)


@in_child()
def test_dropped_windows_and_results_leave_no_objects_behind():
    meter = joules.Meter()

    def work(count):
        for n in range(count):
            with meter.step(n, units=n, sync="auto") as step, meter.window("a" + "b"):
                step.set_metric("loss", n)
            meter.begin("c")
            meter.end("c").peek()
            meter.begin("d").cancel()
            meter.summary(wait=False)
        for _ in range(count // 10):
            meter.phases(wait=False)
            meter.timeline(0)
        gc.collect()
        sys._clear_type_cache()  # Its empty entries refer to None.
        return sys.getallocatedblocks(), sys.getrefcount(None), sys.getrefcount(joules.Window)

    before = work(200)
    after = work(2000)
    assert all(abs(now - then) < 100 for now, then in zip(after, before))
