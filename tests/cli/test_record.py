"""joules record."""

import json
import re
import signal
import stat
from resource import RLIMIT_FSIZE, setrlimit

import pytest
from cli_harness import PATIENCE_S, fields, rows, wait_until, warnings


@pytest.fixture
def path(tmp_path):
    return tmp_path / "r.jsonl"


def record(cli, *options):
    return cli.start("record", "-o", "r.jsonl", "-s", "0.05", *options)


def finish(job, number=signal.SIGTERM):
    job.send_signal(number)
    stderr = job.communicate(timeout=PATIENCE_S)[1]
    assert job.returncode == 0, stderr
    return stderr


def rounds(path, interval_s=0.05):
    return [round(row["elapsed_s"] / interval_s, 6) for row in rows(path, "sample")]


@pytest.mark.parametrize(("count", "interval_s"), [(1, 3600), (12, 0.05), (2000, 0.0001)])
@pytest.mark.parametrize("boards", ["datacenter*2", "nobuffer", ""])
def test_exactly_that_many_samples_on_their_grid(cli, simulate, path, boards, count, interval_s):
    sim = simulate(boards)
    result = cli.run("record", "-o", path, "-s", str(interval_s), "--max-samples", str(count))
    assert result.returncode == 0
    assert rounds(path, interval_s) == list(range(count))
    assert rows(path)[-1]["type"] == "session_end"
    for row in rows(path, "sample"):
        assert [device["power_w"] for device in row["devices"]] == pytest.approx(
            [70] * sim.gpu_count, abs=8
        )


def test_a_command_outlives_the_last_sample_and_keeps_its_status(cli, simulate, path):
    simulate()
    job = record(cli, "-m", "2", "--", "sh", "-c", "cat; exit 7")
    wait_until(lambda: len(rounds(path)) == 2)
    assert job.communicate(b"still here", PATIENCE_S)[0] == b"still here"
    assert (job.returncode, rows(path)[-1]["exit_code"], rounds(path)) == (7, 7, [0, 1])


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
@pytest.mark.parametrize("options", [[], ["--buffer-count", "1000"]])
@pytest.mark.darwin_too
def test_a_signal_writes_out_what_is_held(cli, simulate, path, number, options):
    sim = simulate()
    job = record(cli, "--dump-interval", "1000", *options)
    wait_until(lambda: sim.calls(0, "buffer") >= 4)
    assert [row["type"] for row in rows(path)] == ["session_start"]
    assert "total" in fields(finish(job, number))
    found = rounds(path)
    assert found == list(range(len(found)))
    # The duration is rounded to a millisecond, which can take it up to the next sample's time.
    assert 0 <= round(1000 * rows(path)[-1]["duration_s"]) - 50 * found[-1] <= 50


def test_rows_are_written_in_batches(cli, simulate, path):
    simulate()
    job = record(cli, "--dump-interval", "7")
    wait_until(lambda: len(rounds(path)) >= 7)
    job.send_signal(signal.SIGKILL)
    job.wait()
    assert len(rounds(path)) in (7, 14, 21, 28)


def test_a_flight_recorder_keeps_the_newest_rows_and_is_never_seen_in_part(cli, simulate, path):
    simulate()
    path.touch(0o640)
    job = record(cli, "-s", "0.01", "--buffer-count", "5", "--dump-interval", "1")
    wait_until(lambda: rounds(path))

    def newest():
        head, *samples = map(json.loads, path.read_text().splitlines())
        assert head["type"] == "session_start"
        assert 1 <= len(samples) <= 5
        return samples[-1]["elapsed_s"]

    wait_until(lambda: newest() > 1)
    finish(job)
    kept = rounds(path, 0.01)
    assert kept == [kept[0] + n for n in range(5)]
    assert kept[-1] * 0.01 == pytest.approx(rows(path)[-1]["duration_s"], abs=0.011)
    assert stat.S_IMODE(path.stat().st_mode) == 0o640
    assert [file.name for file in path.parent.glob("r.*")] == ["r.jsonl"]


def test_a_flight_recorder_writes_without_being_told_when(cli, simulate, path):
    simulate()
    record(cli, "--buffer-count", "1000")
    wait_until(lambda: len(rounds(path)) > 10)


def test_only_a_regular_file_is_replaced(cli, tmp_path):
    result = cli.run("record", "-c", "5", "-o", "/dev/stdout", "touch", "started")
    assert (result.returncode, result.stdout) == (1, b"")
    assert b"regular file" in result.stderr
    assert not (tmp_path / "started").exists()


@pytest.mark.parametrize("command", [[], ["cat"]])
@pytest.mark.darwin_too
def test_hup_reopens_the_file_and_loses_no_row(cli, simulate, path, command):
    simulate()
    job = record(cli, *command)
    wait_until(lambda: rounds(path))
    job.send_signal(signal.SIGHUP)
    wait_until(lambda: len(rounds(path)) > 15)
    old = path.rename(path.with_suffix(".1"))
    job.send_signal(signal.SIGHUP)
    wait_until(lambda: rounds(path))
    if not command:
        job.terminate()
    job.communicate(timeout=PATIENCE_S)
    assert job.returncode == 0
    both = rounds(old) + rounds(path)
    assert both == list(range(len(both)))
    assert rows(old, "session_start") == rows(path)[:1]


def test_flags_win_over_variables(cli, tmp_path):
    cli.env.update(
        JOULES_OUTPUT="out/%r.jsonl",
        JOULES_SAMPLE_INTERVAL="0.02",
        JOULES_MAX_SAMPLES="6",
        JOULES_BUFFER_COUNT="4",
        JOULES_DUMP_INTERVAL="2",
        JOULES_TIME_FORMAT='%Z "%Y"',
        JOULES_QUIET="1",
        JOULES_DEBUG="off",
        TZ="XYZ-3",
    )
    assert cli.run("record").stderr == b""
    assert rounds(tmp_path / "out" / "0.jsonl", 0.02) == [2, 3, 4, 5]
    assert re.fullmatch(r'XYZ "\d{4}"', rows(tmp_path / "out" / "0.jsonl")[1]["time"])

    cli.env.update(JOULES_MAX_SAMPLES="never read")
    result = cli.run("record", "-v", "-o", "r.jsonl", "-i", "0.03", "-m", "3", "-c", "2")
    assert b"joules_energy" in result.stderr
    assert rounds(tmp_path / "r.jsonl", 0.03) == [1, 2]


@pytest.mark.parametrize("value", ["soon", "0", "-1", "1.5x", "9" * 30])
@pytest.mark.parametrize(
    "name", ["sample-interval", "max-samples", "buffer-count", "dump-interval"]
)
def test_bad_numbers_are_refused_by_name(cli, tmp_path, name, value):
    result = cli.run("record", f"--{name}", value, "touch", "started")
    assert (result.returncode, f"--{name}".encode() in result.stderr) == (2, True)
    variable = "JOULES_" + name.upper().replace("-", "_")
    cli.env[variable] = value
    result = cli.run("record", "touch", "started")
    assert (result.returncode, variable.encode() in result.stderr) == (2, True)
    assert not [*tmp_path.glob("started"), *tmp_path.glob("*.jsonl")]


def test_the_default_file_is_named_and_debug_shows_readings(cli, simulate, tmp_path):
    simulate()
    job = cli.start("record", "--debug")
    name = job.err.expect(rb"recording to (joules-\S+\.jsonl)")[1].decode()
    job.err.expect(rb'debug: GPU-\S+ \{"source":"buffer",.*"temperature_c":32')
    finish(job)
    assert rows(tmp_path / name, "sample")


@pytest.mark.parametrize("fault", ["lost", "hang"])
def test_a_failed_gpu_shows_as_such_while_the_other_goes_on(cli, simulate, path, fault):
    sim = simulate("datacenter*2")
    job = record(cli)
    wait_until(lambda: rounds(path))
    sim.fault(0, fault)
    before = len(rounds(path))
    wait_until(lambda: len(rounds(path)) > before + 60)
    assert len(warnings(finish(job))) == 1
    failed, healthy = rows(path, "sample")[-1]["devices"]
    assert (failed["power_w"], failed["complete"]) == (None, False)
    assert failed.get("lost", False) == (fault == "lost")
    assert "temperature_c" not in failed
    assert (healthy["temperature_c"], healthy["power_w"]) == (32, pytest.approx(70, abs=6))


@pytest.mark.parametrize("options", [["-c", "100"], ["--dump-interval", "4"]])
def test_the_last_sample_is_written_while_the_command_goes_on(cli, path, options):
    record(cli, *options, "-m", "7", "cat")
    wait_until(lambda: len(rounds(path)) == 7)


@pytest.mark.parametrize(("command", "status"), [([], 1), (["sleep", "1.5"], 0)])
def test_lost_rows_fail_only_a_recorder_that_has_no_command(cli, simulate, command, status):
    simulate()
    options = ["-o", "r.jsonl", "-s", "0.01", "-m", "50", *command]
    result = cli.run("record", *options, setup=lambda: setrlimit(RLIMIT_FSIZE, (4096, 4096)))
    assert (result.returncode, len(warnings(result.stderr))) == (status, 1)


def test_a_reader_that_has_gone_ends_it(cli):
    job = record(cli, "-o", "/dev/stdout")
    job.out.expect(b"sample")
    job.stdout.close()
    assert job.wait(PATIENCE_S) == 0


def test_a_switch_wins_over_a_variable_that_contradicts_it(cli, simulate):
    simulate()
    cli.env.update(JOULES_QUIET="1", JOULES_HELP="1")
    assert b"debug: GPU" in cli.run("record", "--debug", "-m", "1").stderr
    cli.env.update(JOULES_DEBUG="1")
    assert cli.run("record", "--quiet", "-m", "1").stderr == b""
