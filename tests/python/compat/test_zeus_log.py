"""The CSV log of the drop-in's ZeusMonitor."""

import csv
import time
from pathlib import Path

from sdk_child import caught_warnings, close_to, eventually, in_child, python, steady_sim
from zeus_support import read_log, window


@in_child("datacenter:counter=0*3")
def test_the_log_has_each_row_at_once_and_settled_figures_soon_after():
    from zeus.monitor import ZeusMonitor

    steady_sim(100, 200, 300)
    path = Path("new", "log.csv")
    ZeusMonitor(log_file=str(path))
    monitor = ZeusMonitor([2, 0], log_file=path)
    assert path.read_bytes() == b"start_time,window_name,elapsed_time,gpu2_energy,gpu0_energy\n"

    names = ['a,"b"\nc', "é", "x" * 2000, "", "d\re"] * 40
    results = []
    with caught_warnings():
        for name in names:
            monitor.begin_window(name, sync_execution=False)
            time.sleep(0.001)
            results.append(monitor.end_window(name, sync_execution=False))
            assert path.read_bytes().count(b"\n") >= 1 + len(results)
    monitor.log_file.close()
    assert all(close_to(result.total_energy, 400 * result.time) for result in results)

    assert eventually(lambda: not monitor._log._settling) and monitor._log._lock.acquire()
    rows = read_log(path)[1:]
    assert [row[1] for row in rows] == names
    for (start, _, elapsed, first_j, second_j), result in zip(rows, results):
        assert 0 < time.time() - float(start) < 60 and elapsed == repr(result.time)
        assert close_to(float(first_j), 300 * result.time) and first_j == repr(float(first_j))
        assert close_to(float(second_j), 100 * result.time)


def test_the_log_is_settled_at_exit_in_a_file_and_in_a_pipe(env, simulate, tmp_path):
    simulate(noise_w=0)
    code = """
        import atexit, sys
        from zeus.monitor import ZeusMonitor
        monitors = [ZeusMonitor(log_file=path) for path in ("log.csv", "/dev/stdout")]
        def measure(key):
            for monitor in monitors:
                monitor.begin_window(key, False)
                monitor.end_window(key, False)
        atexit.register(measure, "handler")
        measure("last")
    """
    done = python(code, "-W", "ignore::UserWarning", "-X", "dev", env=env, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    for text in (done.stdout, (tmp_path / "log.csv").read_text()):
        rows = list(csv.reader(text.splitlines()))[1:]
        assert [row[1] for row in rows] == ["last", "handler"]
        assert all(close_to(float(row[3]) / float(row[2]), 70) for row in rows), rows


@in_child(None)
def test_the_log_without_a_gpu():
    from zeus.monitor import ZeusMonitor

    result = window(ZeusMonitor(log_file="log.csv"))
    header, row = Path("log.csv").read_text().splitlines()
    assert header == "start_time,window_name,elapsed_time," and row.endswith(f",w,{result.time},")
