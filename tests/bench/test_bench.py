"""joules bench as a user runs it. Its statistics are checked on a virtual clock, in test_trials."""

import csv
import json
import re
import shlex
import statistics
import sys

import nvsim
import pytest
import rapl
from cli_harness import rows, warnings

QUICK = ("bench", "--cooldown", "0")
LOAD = shlex.join([sys.executable, "-S", nvsim.__file__])


def exported(cli, *arguments, status=0):
    result = cli.run(*QUICK, "--export-json", "out.json", *arguments)
    assert result.returncode == status, result.stderr
    return result, json.loads((cli.directory / "out.json").read_text())


def test_defaults_are_one_warmup_and_ten_interleaved_runs(cli, tmp_path):
    result = cli.run("bench", "printf a >> log", "printf b >> log")
    assert (tmp_path / "log").read_text() == "ab" + "abba" * 5
    assert result.stdout.count(b"10 runs") == 2
    # With no sensor, there is only the time.
    assert not re.search(rb"energy|power| J", result.stdout)
    assert b"no energy was measured" in result.stderr


def test_energy_is_the_truth_and_a_difference_is_found(cli, simulate, tmp_path):
    simulate("datacenter*2")
    result, report = exported(
        cli, "-w0", "-r4", "-o", "r.jsonl", f"{LOAD} 200:0.4", f"{LOAD} 690:0.6"
    )
    windows = rows(tmp_path / "r.jsonl", "window")
    assert [row["name"][:2] for row in windows] == ["#1", "#2", "#2", "#1"] * 2
    low, high = report["results"]
    for found, work_j in ((low, 2 * 130 * 0.4), (high, 2 * 620 * 0.6)):
        above_idle_j = [run["energy_j"] - 140 * run["time_s"] for run in found["runs"]]
        assert min(above_idle_j) == pytest.approx(work_j, rel=0.08)
        energies_j = [run["energy_j"] for run in found["runs"]]
        assert found["energy_j"]["stddev"] == pytest.approx(statistics.stdev(energies_j))
    ratio = high["energy_ratio"]
    assert ratio["value"] == pytest.approx(high["energy_j"]["mean"] / low["energy_j"]["mean"])
    assert ratio["significant"] and low["energy_ratio"] is None
    assert re.search(rb"energy +[\d.]+ J \xc2\xb1 [\d.]+ J +[\d.]+ J to", result.stdout)
    assert re.search(rb"energy +[\d.]+x.*% more\n", result.stdout)
    assert b"no significant" not in result.stdout


def test_no_significant_difference(cli, simulate):
    simulate()
    # Each is slower in one round, so chance cannot make them differ.
    first = "test -e a || sleep 0.5; touch a"
    second = "test -e b && sleep 0.5; touch b"
    result = cli.run(*QUICK, "-w0", "-r2", first, second)
    assert re.search(rb"energy +[\d.]+x.*, no significant difference\n", result.stdout)
    assert b"too few runs" in cli.run(*QUICK, "-r1", "true", "true").stdout


def test_without_a_sensor_time_gets_the_verdict(cli):
    first, second = "test -e a || sleep 0.3; touch a", "test -e b && sleep 0.3; touch b"
    result = cli.run(*QUICK, "-w0", "-r2", "--export-markdown", "-", first, second)
    for text in (result.stdout, result.stderr):
        assert b"x (too noisy for an interval), no significant difference" in text


def test_the_results_say_what_the_energy_covers(cli, simulate, sysfs):
    powercap = rapl.Powercap(sysfs)
    powercap.add("intel-rapl:0", "package-0", 50)
    powercap.add("intel-rapl:0:0", "core", 30)
    powercap.add("intel-rapl:0:1", "dram", 5)
    cli.env.update(powercap.live())
    result, report = exported(cli, "-w0", "-r1", "--cooldown", "0min", "sleep 1")
    assert b"Energy covers cpu,dram (2 devices)" in result.stdout
    assert report["results"][0]["power_w"]["mean"] == pytest.approx(55, rel=0.2)
    simulate()
    result = cli.run(*QUICK, "-w0", "-r1", "--export-markdown", "-", "true")
    for text in (result.stdout, result.stderr):
        assert b"Energy covers gpu (1 device)" in text


def test_runs_start_cool(cli, simulate):
    simulate("datacenter:heat=1:heat_s=0.3")
    _, report = exported(cli, "-r2", "--cooldown", "auto", f"{LOAD} 600:0.4")
    for run in report["results"][0]["runs"]:
        assert run["temperature_before_c"] <= 33
        assert run["cooldown_s"] > 0
    simulate("datacenter:heat=1")
    _, report = exported(cli, "-r2", "--cooldown", "auto", "true")
    assert all(run["cooldown_s"] < 2 for run in report["results"][0]["runs"])


def test_precision_ends_the_runs_early(cli):
    _, report = exported(cli, "--precision", "500%", "true")
    assert len(report["results"][0]["runs"]) == 5


def test_parameters_are_combined_in_the_commands_that_use_them(cli, tmp_path):
    scans = ("--parameter", "n", "1, 2", "-L", "x", r"p\,q,", "--prepare", "echo >> prepared")
    _, report = exported(cli, "-w0", "-r1", "true ${HOME}", *scans, "echo {n}{x} >> log")
    assert [(found["command"], found["parameters"]) for found in report["results"][:3]] == [
        ("true ${HOME}", {}),
        ("echo 1p,q >> log", {"n": "1", "x": "p,q"}),
        ("echo 1 >> log", {"n": "1", "x": ""}),
    ]
    assert (tmp_path / "log").read_text().split() == ["1p,q", "1", "2p,q", "2"]
    assert (tmp_path / "prepared").read_text() == "\n" * 5


def test_commands_stay_text_everywhere(cli, tmp_path):
    odd = '=x 2>/dev/null | true "a,b" `true` \x1b[2J\n: é'
    files = ("--export-csv", "out.csv", "--export-markdown", "out.md")
    result, report = exported(cli, "-r2", *files, "true", odd)
    assert report["results"][1]["command"] == odd
    assert b"\x1b" not in result.stdout + result.stderr

    with open(tmp_path / "out.csv", newline="", encoding="utf-8") as file:
        first, second = csv.DictReader(file)
    assert second["command"] == f"'{odd}"
    assert (first["energy_j_mean"], first["time_ratio"], second["runs"]) == ("", "", "2")
    assert float(second["time_s_mean"]) == pytest.approx(report["results"][1]["time_s"]["mean"])

    table = (tmp_path / "out.md").read_text("utf-8").splitlines()[:4]
    assert [len(re.split(r"(?<!\\)\|", line)) for line in table] == [9] * 4
    assert table[3].startswith(r'| `` =x 2>/dev/null \| true "a,b" `true` \x1b[2J\x0a: é `` |')


def test_an_export_never_replaces_the_record(cli, tmp_path):
    result = cli.run(*QUICK, "-o", "r.jsonl", "--export-json", "./r.jsonl", "touch ran")
    assert (result.returncode, (tmp_path / "ran").exists()) == (2, False)
    assert b"its own file" in result.stderr


@pytest.mark.parametrize("path", ["-", "/dev/stdout"])
def test_an_export_to_stdout_is_alone_there(cli, path):
    result = cli.run(*QUICK, "-r1", "--export-json", path, "echo noise")
    assert json.loads(result.stdout)["complete"]


def test_quiet_still_prints_the_results(cli):
    result = cli.run(*QUICK, "-r2", "-w0", "-q", "--show-output", "echo noise")
    assert result.stdout.startswith(b"noise\nnoise\n") and b"2 runs" in result.stdout
    assert result.stderr.splitlines() == warnings(result.stderr)


def test_a_failure_stops_with_its_status_and_output_and_keeps_the_runs_so_far(cli):
    command = "echo >> log; test $(wc -l < log) -lt 4 || { seq 99999; echo why >&2; exit 7; }"
    result, report = exported(cli, "--export-csv", "out.csv", command, status=7)
    (row,) = csv.DictReader((cli.directory / "out.csv").read_text().splitlines())
    assert (row["complete"], row["runs"]) == ("false", "2")
    assert b"failed with status 7" in result.stderr
    assert result.stderr.endswith(b"99999\nwhy\n") and len(result.stderr) < 40_000
    assert (report["complete"], len(report["results"][0]["runs"])) == (False, 2)
    assert b"did not finish" in result.stdout


def test_an_early_failure_leaves_exports_as_they_were(cli, tmp_path):
    (tmp_path / "old.csv").write_text("kept")
    result = cli.run(*QUICK, "--export-csv", "old.csv", "--export-json", "new", "true", "train.py")
    assert (result.returncode, result.stdout) == (127, b"")
    assert b"quote each command" in result.stderr
    assert (tmp_path / "old.csv").read_text() == "kept"
    assert not (tmp_path / "new").exists()


def test_failures_can_be_ignored_but_not_those_of_preparation(cli):
    result, report = exported(cli, "-r2", "--ignore-failure", "exit 3")
    assert report["results"][0]["failures"] == 2
    assert b"failed in 2 of 2 runs" in result.stderr
    assert cli.run(*QUICK, "-i", "--prepare", "kill -9 $$", "true").returncode == 137


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--runs 0", "above zero"),
        ("--runs 99999999", "too much"),
        ("--warmup -1", "--warmup"),
        ("--cooldown -1s", "--cooldown"),
        ("--cooldown nan", "--cooldown"),
        ("--cooldown 9d", "--cooldown"),
        ("--precision 0", "--precision"),
        ("--precision 0.01", "ambiguous; write 0.01% or 1%"),
        ("--power-limits 700,,500", "list of watts"),
        ("--power-limits 700;500", "list of watts"),
        ("--power-limits=-5", "list of watts"),
        ("--power-limits 500,500W", "twice"),
        ("--power-limits 700,100", "takes 200 to 700 W"),
        ("--power-limits 500 --max-slowdown -1", "--max-slowdown"),
        ("--max-slowdown 5", "--power-limits"),
        ("--parameter n 1,2", "no command contains {n}"),
        ("--parameter n", "needs a name and a list"),
        ("--param n 1,2", "in full"),
        ("-L n 1 -L n 2", "twice"),
        ("--export-csv a --export-json a", "its own file"),
        ("--export-csv - --export-json /dev/stdout", "its own file"),
        ("' '", "command 2 is empty"),
    ],
)
def test_bad_requests_are_refused_before_any_run(cli, simulate, tmp_path, arguments, words):
    simulate("datacenter:root=1")
    result = cli.run("bench", "touch ran", *shlex.split(arguments))
    assert (result.returncode, result.stdout) == (2, b"")
    assert words in result.stderr.decode()
    assert not (tmp_path / "ran").exists()


def test_a_bad_export_path_costs_no_runs(cli, tmp_path):
    result = cli.run("bench", "--export-json", "missing/out.json", "touch ran")
    assert (result.returncode, (tmp_path / "ran").exists()) == (1, False)
    assert b"missing/out.json" in result.stderr


def test_a_busy_gpu_is_warned_of(cli, simulate):
    def busy():
        return [line for line in warnings(cli.run(*QUICK, "-r1", "true").stderr) if b"busy" in line]

    sim = simulate("datacenter*2")
    sim.add_process(0, 1, b"Xorg", graphics=True)
    assert busy() == []
    sim.add_process(1, 1, b"python")
    (warning,) = busy()
    assert b"GPU 1 is busy with another job (process 1)" in warning
    simulate().work(400, 0.3)
    assert b"utilisation" in busy()[0]


def test_a_lost_sensor_leaves_energy_out_rather_than_low(cli, simulate):
    simulate("datacenter*2")
    lose = f"{sys.executable} -c \"import nvsim; nvsim.Sim.attach().fault(1, 'lost')\"; sleep 0.3"
    result, report = exported(cli, "-w0", "-r2", f"test -e once && {{ {lose}; }}; touch once")
    assert [run["energy_j"] is None for run in report["results"][0]["runs"]] == [False, True]
    assert b"a sensor failed in 1 of 2" in result.stderr


def test_a_terminal_gets_a_bar_that_is_then_erased(cli):
    cli.env["TERM"] = "xterm"
    job, terminal = cli.in_terminal([cli.binary, "bench", "-r3", "sleep 0.2"])
    terminal.expect(rb"\[#+\.+\] \d/4 runs, about 0:\d\d left")
    assert re.search(rb"\r\x1b\[K(joules:|#1)", terminal.rest())
    assert job.wait() == 0


def test_a_command_that_wants_the_terminal_does_not_hang(cli):
    job, terminal = cli.in_terminal([cli.binary, "bench", "read answer < /dev/tty"])
    terminal.expect(rb"wanted the terminal")
    assert job.wait() == 1


def test_batch_sizes_compare_per_sample(cli, simulate, tmp_path):
    simulate()
    exports = "--export-csv", "out.csv", "--export-markdown", "out.md", "-o", "r.jsonl"
    units = "-L", "n", "8,32", "--units-per-run", "{n}", "--unit", "a|sample"
    result, report = exported(cli, "-w0", "-r3", *exports, *units, "sleep 0.5 # {n}")
    small, large = report["results"]
    for found, size in (small, 8), (large, 32):
        assert (found["units"], found["unit"]) == (size, "a|sample")
        for key in "mean", "margin":
            assert found["energy_per_unit_j"][key] == pytest.approx(found["energy_j"][key] / size)
            assert found["time_per_unit_s"][key] == pytest.approx(found["time_s"][key] / size)
    ratio = large["energy_per_unit_ratio"]
    assert ratio["value"] == pytest.approx(large["energy_ratio"]["value"] / 4)
    assert ratio["high"] == pytest.approx(large["energy_ratio"]["high"] / 4)
    shown = result.stdout.decode()
    assert "per a|sample, with 32 in a run:" in shown
    assert re.search(
        rf"per a.sample, with 95% intervals:\n.*\n  energy  {ratio['value']:.3f}x", shown
    )
    row = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))[1]
    assert (row["units"], row["unit"]) == ("32", "a|sample")
    assert float(row["energy_per_unit_ratio"]) == pytest.approx(ratio["value"])
    markdown = (tmp_path / "out.md").read_text()
    assert f"| {ratio['value']:.3f}x" in markdown and "per `a|sample`" in markdown
    assert [row["units"] for row in rows(tmp_path / "r.jsonl", "phase")] == [24, 96]


@pytest.mark.parametrize(("given", "units"), [("5", [5, 5]), ("2.5, 1e3", [2.5, 1000])])
def test_units_are_for_each_command_or_for_all(cli, given, units):
    _, report = exported(cli, "-w0", "-r1", "--units-per-run", given, "true", ":")
    assert [found["units"] for found in report["results"]] == units


@pytest.mark.parametrize("given", ["0", "-1", "nan", "inf", "", "8x", "1,2,3", "1,", "{m}", "{n}"])
def test_bad_units_are_refused_before_any_run(cli, tmp_path, given):
    result = cli.run(*QUICK, "-L", "n", "1", "--units-per-run", given, "touch ran {n}", "touch ran")
    assert result.returncode == 2 and b"--units-per-run: '" in result.stderr
    assert not (tmp_path / "ran").exists()
