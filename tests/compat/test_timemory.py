"""`timemory-nvml`, on the simulated driver."""

import json
import re
import signal
import time

import pytest
from cli_harness import PATIENCE_S, wait_until

DEFAULT = "timemory-nvml-output.json"
CV = "cereal_class_version"
BANNER = re.compile(rb"(\d\. NVIDIA H100 80GB HBM3 \[00000000:[0-9A-F]{2}:00\.0\]\n){2}")


def load(timemory, name=DEFAULT):
    return json.loads((timemory.directory / name).read_text())["timemory"]


def run(timemory, arguments="-m 1 --", **variables):
    done = timemory.run(*arguments.split(), env={**timemory.env, **variables})
    assert done.returncode == 0, done.stderr
    return done


def records(timemory, gpu=0):
    """Empty until there is a file."""
    return load(timemory)["nvml"][gpu]["value"] if (timemory.directory / DEFAULT).exists() else []


def test_the_file_has_the_originals_layout(timemory, sim):
    sim.add_process(0, 4242, b"python", 1234567890)
    sim.add_process(0, 4243, b"", 524288000)
    sim.add_process(0, 4244, b"Xorg", graphics=True)
    done = run(timemory, "-m 2 -s 0.1 --")
    assert BANNER.fullmatch(done.stdout)
    assert done.stderr == f"\n>>> Outputting '{DEFAULT}'...\n".encode()

    text = (timemory.directory / DEFAULT).read_text()
    assert text.startswith(
        f'{{\n "timemory": {{\n  "config": {{\n   "{CV}": 0,\n   "debug": false,'
    )
    assert re.sub(r"[-\d.e+]+", "0", text) == re.sub(
        r"[-\d.e+]+", "0", json.dumps(json.loads(text), indent=1) + "\n"
    )
    assert text.count(CV) == 1 + 4 + 8
    file = load(timemory)
    assert list(file) == ["config", "metadata", "nvml", "joules"]
    assert file["metadata"]["nvml_temperature"].pop("description")
    assert json.dumps(file["metadata"]["nvml_temperature"]) == (
        f'{{"properties": {{"{CV}": 0}}, "type": "nvml_temperature", "unit_value": 1, '
        '"unit_repr": "Celsius", "thread_scope_only": false, "thread_count": 1, "mpi_size": 1, '
        '"upcxx_size": 1, "process_count": 1, "num_ranks": 1, "concurrency": 1}'
    )
    assert [(pair["key"], len(pair["value"])) for pair in file["nvml"]] == [(0, 2), (1, 2)]

    first, idle = file["nvml"][0]["value"][0], file["nvml"][1]["value"][0]
    assert list(first)[:5] == [CV, "hash", "key", "laps", "data"]
    assert re.fullmatch(r"\d{4}-\d\d-\d\d_\d\d:\d\d:\d\d_[AP]M", first["key"])
    assert (first["hash"], first["key"]) == (idle["hash"], idle["key"])
    assert list(first["data"]) == list(file["metadata"])
    processes, memory, heat, load_ = first["data"].values()
    assert json.dumps(processes) == (
        f'{{"{CV}": 0, "laps": 0, "value": [{{"{CV}": 0, "pid": 4242, "name": "python", '
        '"used_gpu_memory": "1234567890"}, {"pid": 4243, "used_gpu_memory": "524288000"}], '
        '"repr_data": [{"pid": 4242, "name": "python", "used_gpu_memory": "1234"}, '
        '{"pid": 4243, "used_gpu_memory": "524"}], '
        '"repr_display": "python :: 1234 MB, 4243 :: 524 MB"}'
    )
    assert list(memory["value"]) == [CV, "free", "total", "used"]
    free, total, used = (int(memory["value"][key]) for key in ("free", "total", "used"))
    assert free + used == total == 80 << 30
    shown = [str(amount // 10**6) for amount in (free, total, used)]
    assert memory["repr_data"] == dict(zip(("value0", "value1", "value2"), shown))
    assert memory["repr_display"] == " MB, ".join(shown) + " MB"
    assert heat["repr_display"] == f"{heat['value']:d} deg C" == f"{heat['repr_data']:d} deg C"
    busy, memory_busy = load_["repr_data"].values()
    assert load_["value"] == {CV: 0, "gpu_utilization": busy, "memory_utilization": memory_busy}
    assert (
        load_["repr_display"] == f"gpu utilization: {busy:d}%, memory utilization: {memory_busy}%"
    )
    nobody = {"laps": 0, "value": [], "repr_data": [], "repr_display": ""}
    assert idle["data"]["nvml_processes"] == nobody


def test_power_and_energy_are_extra_keys_for_every_physical_gpu(timemory, sim):
    sim.set_power(400, 1)
    time.sleep(0.25)
    run(timemory, "-m 4 -s 0.1 --", CUDA_VISIBLE_DEVICES="1", RANK="1", WORLD_SIZE="2")
    for gpu, power_w in enumerate((70, 400)):
        for record in records(timemory, gpu):
            assert record["power_w"] == pytest.approx(power_w, rel=0.01)
            assert record["energy_j"] == pytest.approx(power_w * record["elapsed_s"], rel=0.01)
    assert records(timemory, 1)[-1]["data"]["nvml_utilization_rate"]["repr_data"]["value0"] > 0
    whole = load(timemory)["joules"]
    assert whole["energy_j"] == pytest.approx(470 * whole["duration_s"], rel=0.01)
    assert whole["duration_s"] >= records(timemory)[-1]["elapsed_s"] >= 0.3


@pytest.mark.parametrize(
    ("letter", "key", "default", "from_variable", "from_flag"),
    [
        ("v", "verbose", 0, 2, 3),
        ("c", "buffer_count", 1000, 5, 6),
        ("m", "max_samples", 0, 5, 6),
        ("i", "dump_interval", 1000, 5, 0),
        ("s", "sample_interval", 1.0, 0.25, 2.0),
        ("f", "time_format", "%F_%I:%M:%S_%p", "%H", "a=%Y"),
    ],
)
def test_a_flag_beats_its_variable(timemory, letter, key, default, from_variable, from_flag):
    variable = {f"TIMEMORY_NVML_{key.upper()}": str(from_variable)}
    flag = "--" + key.replace("_", "-")
    cases = [("", {}, default), ("", variable, from_variable)]
    cases += [(form + str(from_flag), variable, from_flag) for form in (f"-{letter} ", flag + "=")]
    for flags, variables, expected in [*cases, (f"{flag} {from_flag}", {}, from_flag)]:
        run(timemory, f"{flags} -- true", **variables)
        assert repr(load(timemory)["config"][key]) == repr(expected)


@pytest.mark.parametrize(
    ("flags", "variable", "debug", "verbose"),
    [
        ("--debug", "0", True, 0),
        ("-v", "", False, 1),
        ("--verbose --debug", "", True, 1),
        ("--debug --quiet", "1", False, -1),
        ("-v 2 -q", "yes", False, 2),
        *(("", word, False, 0) for word in ("00", "OFF", "false", "No", "n", "F")),
        *(("", word, True, 0) for word in ("10", "on", "anything")),
    ],
)
def test_debug_verbose_and_quiet(timemory, flags, variable, debug, verbose):
    done = run(timemory, f"-m 1 {flags} --", TIMEMORY_NVML_DEBUG=variable)
    config = load(timemory)["config"]
    assert (config["debug"], config["verbose"]) == (debug, verbose)
    assert (b"1 entries" in done.stderr) == (debug or verbose >= 2)
    assert done.stderr.startswith(b">>> Outputting") == (verbose < 0)
    assert BANNER.fullmatch(done.stdout)


@pytest.mark.parametrize("flag", ["-h", "-?", "--help"])
def test_help(timemory, flag):
    done = run(timemory, flag)
    text, name = done.stderr.decode(), timemory.binary
    assert text.startswith(f"[{name}] Usage: {name} [ ...options... ] -- <CMD> <ARGS>\n")
    assert len(re.findall(r"\(env: TIMEMORY_NVML_\w+\)", text.split("Options:\n")[1])) == 8
    assert "%p is the process" in text and "%j the SLURM" in text
    assert done.stdout == b""


@pytest.mark.parametrize("flags", ["--nonsense", "-m", "-m ten", "-s nan", "-c -1", "-s 1x", "ls"])
def test_usage_errors(timemory, flags):
    done = timemory.run(*flags.split(), "--", "touch", "ran")
    assert (done.returncode, done.stdout) == (1, b"")
    assert re.match(
        rb"timemory-nvml: .*\nError in command: .* -- touch ran\n\n.*Usage", done.stderr
    )
    assert not (timemory.directory / "ran").exists()


@pytest.mark.parametrize(
    ("given", "job", "expected"),
    [
        ("out/run-%j-%p", "77", "out/run-77-PID.json"),
        ("%j/%p%p/x", None, "0/PIDPID/x.json"),
        ("./a.json", None, "a.json.json"),
        ("%h%%", None, "%h%%.json"),
    ],
)
def test_the_files_name(timemory, given, job, expected):
    timemory.env.update({"SLURM_JOB_ID": job} if job else {}, TIMEMORY_NVML_OUTPUT="beaten")
    process = timemory.start("-o", given, "--", "true")
    assert process.wait(PATIENCE_S) == 0
    expected = expected.replace("PID", str(process.pid))
    assert load(timemory, expected)["config"]["argvector"] == ["true"]
    made = {path.name for path in timemory.directory.iterdir()} - {"sys", "nvsim-0"}
    assert made == {expected.split("/")[0]}


@pytest.mark.parametrize("command", [[], ["/bin/true"]])
def test_a_bare_output_flag_names_the_file_after_the_command(timemory, command):
    words = ["timemory-nvml", "-m", "1", "-o", "--", *command]
    process = timemory.spawn(words, executable=timemory.binary)
    name = f"timemory-nvml-output/{'true' if command else 'timemory-nvml'}"
    assert re.match(rf"\[timemory-nvml\]> .*'{name}'", process.err.rest().decode())
    assert load(timemory, name + ".json")["config"]["argvector"] == (command or ["timemory-nvml"])


def test_daemon_mode_needs_no_dashes_and_no_arguments(timemory):
    run(timemory, "-m 3 -s 0.01")
    assert len(records(timemory)) == 3
    settings = {"MAX_SAMPLES": "1.2e1", "SAMPLE_INTERVAL": "0", "OUTPUT": "named"}
    run(timemory, "", **{f"TIMEMORY_NVML_{key}": value for key, value in settings.items()})
    assert len(load(timemory, "named.json")["nvml"][0]["value"]) == 12


def test_the_buffer_keeps_the_newest_across_dumps(timemory):
    done = run(timemory, "-m 8 -c 3 -i 3 -s 0.05 -v --")
    assert done.stderr.count(b">>> Outputting") == 3
    times_s = [record["elapsed_s"] for record in records(timemory)]
    assert len(times_s) == 3
    assert 0.25 <= times_s[0] < times_s[1] < times_s[2]
    run(timemory, "-m 2 -c 0 -s 0.01 --")
    assert records(timemory) == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_daemon_that_is_stopped_writes_what_it_has(timemory, number):
    process = timemory.start("-s", "100", "--")
    process.out.expect(BANNER.pattern)
    assert records(timemory) == []
    process.send_signal(number)
    assert process.wait(PATIENCE_S) == 0
    assert len(records(timemory)) == 1


def test_each_dump_is_a_whole_file_with_all_so_far(timemory):
    timemory.start("-i", "2", "-s", "0.01", "--")
    counts = []
    wait_until(lambda: counts.append(len(records(timemory))) or counts[-1] >= 20)
    assert counts == sorted(counts)
    assert all(count % 2 == 0 for count in counts)


def test_a_command_keeps_its_streams_and_status_and_outlasts_the_sampling(timemory):
    process = timemory.start("-m", "2", "-s", "0.01", "--", "sh", "-c", "cat; exit 5", "--", "-h")
    wait_until(lambda: len(records(timemory)) == 2)
    assert process.poll() is None
    stdout, _ = process.communicate(b"typed\n", PATIENCE_S)
    assert (process.returncode, BANNER.sub(b"", stdout)) == (5, b"typed\n")
    assert load(timemory)["config"]["argvector"] == ["sh", "-c", "cat; exit 5", "--", "-h"]


@pytest.mark.parametrize(
    ("command", "status"),
    [(["sh", "-c", "kill $$"], 143), (["no-such-command"], 127), (["/dev/null"], 126)],
)
def test_a_command_that_fails_ends_the_run_at_once(timemory, command, status):
    done = timemory.run("-s", "1000", "--", *command)
    assert done.returncode == status
    assert BANNER.fullmatch(done.stdout)
    assert (command[0].encode() in done.stderr) == (status != 143)


def test_labels_follow_the_time_format_in_local_time(timemory):
    run(timemory, '-m 1 -f "%z\\ --', TZ="XYZ-5:30")
    assert records(timemory)[0]["key"] == '"+0530\\'
    run(timemory, f"-m 1 -f {'x' * 128} --")
    assert records(timemory)[0]["key"] == ""


@pytest.mark.parametrize(
    ("unit", "total"),
    [("GiB", "80 gib"), ("Megabyte", "85899 mb"), ("b", "85899345920 byte"), ("x", "85899 MB")],
)
def test_memory_units(timemory, unit, total):
    done = run(timemory, TIMEMORY_MEMORY_UNITS=unit)
    assert records(timemory)[0]["data"]["nvml_memory_info"]["repr_display"].split(", ")[1] == total
    assert (b"warning" in done.stderr) == (unit == "x")


def test_a_process_name_stays_text(timemory, sim):
    sim.add_process(0, 4242, b'a"}],\\\n\xff' + b"x" * 70)
    run(timemory)
    name = records(timemory)[0]["data"]["nvml_processes"]["value"][0]["name"]
    assert name == 'a"}],\\\n\ufffd' + "x" * 55


@pytest.mark.parametrize("fault", ["init", "lost", "unwritable"])
def test_what_would_lose_the_run_is_refused_before_the_command(timemory, sim, simulate, fault):
    if fault == "init":
        simulate(init_error=9)
    elif fault == "lost":
        sim.fault(1, "lost")
    else:
        (timemory.directory / DEFAULT).mkdir()
    done = timemory.run("--", "touch", "ran")
    assert (done.returncode, done.stdout) == (1, b"")
    assert (DEFAULT if fault == "unwritable" else "NV").encode() in done.stderr
    assert not (timemory.directory / "ran").exists()


def test_a_write_that_fails_is_no_success(timemory):
    process = timemory.start("-s", "100", "--")
    process.out.expect(BANNER.pattern)
    (timemory.directory / DEFAULT).mkdir()
    process.terminate()
    assert process.wait(PATIENCE_S) == 1
    assert b"cannot write" in process.err.rest()


@pytest.mark.parametrize("fault", ["lost", "hang"])
def test_a_gpu_that_stops_answering_gives_nulls_and_the_other_goes_on(timemory, sim, fault):
    def temperature(gpu):
        return records(timemory, gpu)[-1]["data"]["nvml_temperature"]["value"]

    process = timemory.start("-i", "0", "-s", "0.1", "--")
    wait_until(lambda: records(timemory))
    sim.fault(1, fault)
    wait_until(lambda: temperature(1) is None and temperature(0) is not None)
    process.terminate()
    assert process.wait(PATIENCE_S) == 0
    assert records(timemory, 1)[-1]["data"]["nvml_memory_info"]["value"]["used"] is None
