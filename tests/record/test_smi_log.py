"""`report` and `diff` on logs of nvidia-smi."""

import json
import re
import shlex
from datetime import datetime

import pytest
from report_harness import make_page, refusal, report, succeed, table
from smi_logs import LOADS, POLLS_S, START, stamp, training, write_log

H100, A100 = "NVIDIA H100 80GB HBM3", "NVIDIA A100-SXM4-40GB"
HEADINGS = {
    "time": "timestamp",
    "index": "index",
    "uuid": "uuid",
    "bus": "pci.bus_id",
    "name": "name",
    "power": "power.draw [W]",
    "average": "power.draw.average [W]",
    "instant": "power.draw.instant [W]",
    "limit": "power.limit [W]",
    "load": "utilization.gpu [%]",
    "heat": "temperature.gpu",
    "clock": "clocks.current.sm [MHz]",
    "reasons": "clocks_throttle_reasons.active",
}
USUAL = "time index name power"


def lines(columns=USUAL, times_s=range(61), gpus=2, name=H100, start=START):
    """GPU n draws 100 (n + 1) W."""
    rows = [[HEADINGS[column] for column in columns.split()]]
    for time_s in times_s:
        for gpu in range(gpus):
            cells = dict.fromkeys(("power", "average", "instant"), f"{100 * (gpu + 1)}.00 W")
            cells |= {"time": stamp(time_s + gpu / 1000, start), "index": str(gpu), "name": name}
            cells |= {"uuid": f"GPU-{gpu:08}", "bus": f"00000000:0{gpu}:00.0", "limit": "700.00 W"}
            cells |= {"load": f"{90 * gpu} %", "heat": "55", "clock": "1980 MHz"}
            cells |= {"reasons": f"0x{4 * gpu:016x}"}
            rows.append([cells[column] for column in columns.split()])
    return [", ".join(row) + "\n" for row in rows]


@pytest.fixture
def save(cli):
    def save(rows, name="gpu.csv"):
        path = cli.directory / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes("".join(rows).encode())
        return path

    return save


def about(value):
    return pytest.approx(value, rel=1e-3)


def energies(result):
    return [device["energy_j"] for device in result["devices"]]


def warned(result, words):
    return any(words in warning for warning in result["warnings"])


FORMS = {
    "plain": lambda: lines(),
    "another order": lambda: lines("power name index heat time"),
    "uuid": lambda: lines("time uuid name power"),
    "bus id": lambda: lines("time bus name power"),
    "no units": lambda: [line.replace(" W\n", "\n") for line in lines()],
    "crlf": lambda: [line.replace("\n", "\r\n") for line in lines()],
    "no last newline": lambda: "".join(lines()).rstrip(),
    "after a title": lambda: ["Job 17, on 2 GPUs\n", "\n", *lines()],
    "a heading for each poll": lambda: [line for n in range(61) for line in lines(times_s=[n])],
    "columns that change": lambda: (
        lines(times_s=range(30)) + lines("power heat time name index", range(30, 61))
    ),
    "a spreadsheet's": lambda: [
        '"' + line.replace("/", "-").replace(", ", '";"').replace("\n", '"\n') for line in lines()
    ],
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_energy(cli, save, form):
    result = report(cli, save(FORMS[form]()))
    assert energies(result) == about([6000, 12000])
    assert (result["complete"], result["warnings"]) == (True, [])
    assert result["duration_s"] == about(60)


def test_a_cut_last_line_is_not_read_as_a_lower_power(cli, save):
    result = report(cli, save(["".join(lines(times_s=range(62), gpus=1))[: -len("0.00 W\n")]]))
    assert energies(result) == about([6000])
    assert warned(result, "gpu.csv:63: skipped the last line, which was cut short")


@pytest.mark.parametrize("absent", ["[N/A]", "[GPU is lost]", "0.00 W", "9999.00 W"])
def test_time_without_a_power_is_a_gap_in_that_gpu_alone(cli, save, absent):
    rows = lines()
    rows[41:61] = [row.replace("200.00 W", absent) for row in rows[41:61]]
    path = save(rows)
    first, second = (result := report(cli, path))["devices"]
    assert (first["complete"], second["complete"], result["complete"]) == (True, False, False)
    assert first["energy_j"] == about(6000)
    assert 48 * 200 <= second["energy_j"] <= 50 * 200
    assert second["avg_power_w"] == about(200)
    assert warned(result, "GPU 1 has time without readings")


def test_a_long_hole_is_a_gap_and_a_short_one_widens_the_bound(cli, save):
    later_s = 70 * 365 * 86400
    result = report(cli, save(lines(times_s=[*range(31), *range(later_s, later_s + 31)], gpus=1)))
    assert not result["complete"]
    assert (result["avg_power_w"], result["duration_s"]) == (about(100), later_s + 30)
    assert result["total_energy_j"] == pytest.approx(6000, abs=100)

    columns = f"{USUAL} limit"
    whole = report(cli, save(lines(columns, gpus=1)))
    stalled = report(cli, save(lines(columns, [*range(30), *range(34, 61)], gpus=1)))
    assert stalled["complete"] and stalled["total_energy_j"] == about(6000)
    assert stalled["error_j"] > 4 * 600 * 0.95 > 2 * whole["error_j"]


def test_a_gap_is_never_shown_as_no_power(cli, save):
    path = save(lines(times_s=[*range(20), 40.5, 41.4], gpus=1))
    powers_w = {row["power_w"] for row in table(cli, "samples", path)}
    assert "" in powers_w
    assert all(float(power_w) == about(100) for power_w in powers_w - {""})


def test_a_gpu_that_leaves_the_log_is_not_taken_to_go_on(cli, save):
    result = report(cli, save(lines(times_s=range(31)) + lines(times_s=range(31, 61), gpus=1)[1:]))
    assert energies(result) == [about(6000), pytest.approx(6000, abs=200)]
    assert not result["complete"]


@pytest.mark.parametrize("step_s", [-3600, 3600])
def test_summer_time_changes_nothing(cli, save, step_s):
    times_s = [n + step_s * (n >= 30) for n in range(61)]
    result = report(cli, save(lines(times_s=times_s, start=datetime(2026, 3, 29, 1, 59, 30))))
    assert (result["total_energy_j"], result["duration_s"]) == about((18000, 60))
    assert result["complete"] and warned(result, "gpu.csv:62: the clock moves by an hour")


def test_a_pause_of_an_hour_is_not_summer_time(cli, save):
    result = report(cli, save(lines(times_s=[n + 3600 * (n >= 30) for n in range(61)])))
    assert (result["complete"], result["duration_s"]) == (False, about(3660))


def test_the_start_is_in_the_readers_zone(cli, save):
    cli.env["TZ"] = "XXX-2"
    assert report(cli, save(lines()))["start_ts"] == "2026-03-01T10:00:00.000Z"


@pytest.mark.parametrize(
    ("gpus", "poll_s"), [(1, 1), (1, 0.005), (1, 0.03), (2, 1), (3, 60), (8, 0.1)]
)
def test_gpus_without_an_index_are_counted_from_the_times(cli, save, gpus, poll_s):
    result = report(cli, save(lines("time name power", [n * poll_s for n in range(200)], gpus)))
    assert [device["avg_power_w"] for device in result["devices"]] == about(
        [100 * (gpu + 1) for gpu in range(gpus)]
    )
    assert warned(result, f"taken to be of {gpus} GPUs") == (gpus > 1)
    assert warned(result, "taken to be of one GPU") == (poll_s == 0.03)


@pytest.mark.parametrize(("call_s", "lost_row"), [(0.04, 200), (0.003, 380)])
def test_a_lost_row_neither_makes_two_gpus_one_nor_swaps_them(cli, save, call_s, lost_row):
    rows = ["timestamp, power.draw [W]\n"]
    for n in range(400):
        rows.append(f"{stamp(n * call_s + n // 2 * 0.1)}, {100 + 100 * (n % 2)}.00 W\n")
    assert [each["avg_power_w"] for each in report(cli, save(rows))["devices"]] == about([100, 200])
    del rows[lost_row]
    assert "add an index column" in refusal(cli, "report", save(rows))


@pytest.mark.parametrize(
    ("columns", "name", "source"),
    [
        ("name power", H100, "average"),
        ("name power", A100, "instant"),
        ("name instant", H100, "instant"),
        ("instant average", H100, "average"),
        ("name power", "GeForce GTX 780", "polled"),
        ("power", H100, "polled"),
    ],
)
def test_the_board_and_the_column_give_the_source(cli, save, columns, name, source):
    result = report(cli, save(lines(f"time index {columns}", name=name)))
    assert [device["source"] for device in result["devices"]] == [source] * 2
    assert warned(result, "whether power.draw is instant") == (source == "polled")
    assert warned(result, "under half of the time") == (source != "average")


def test_the_bound_widens_with_what_was_not_seen(cli, save):
    def bound_j(columns, name, poll_s):
        rows = lines(f"time index {columns} power", range(0, 601, poll_s), name=name)
        return report(cli, save(rows))["error_j"]

    assert bound_j("name", H100, 1) < bound_j("name", A100, 1) < bound_j("", A100, 1)
    assert 50 * bound_j("name", H100, 1) < 10 * bound_j("name", H100, 5) < bound_j("name", H100, 60)


def test_the_other_columns_feed_the_samples(cli, save):
    path = save(lines(f"{USUAL} limit load heat clock reasons", range(0, 601, 5)))
    idle, busy = report(cli, path)["devices"]
    assert (idle["idle_s"], idle["throttled_s"], idle["power_limit_w"]) == (about(600), 0, 700)
    assert (busy["idle_s"], busy["throttled_s"]) == (None, about(600))
    samples = [row for row in table(cli, "samples", path) if row["device"] == "gpu1"]
    assert sum(float(row["energy_j"]) for row in samples) == about(120_000)
    assert {float(row["temperature_c"]) for row in samples} == {55}


def without(rows, line):
    return rows[:line] + rows[line + 1 :]


REFUSED = {
    "no heading that names its columns": lambda: lines()[1:],
    "no timestamp column": lambda: lines("index power"),
    "no power.draw column": lambda: lines("time load"),
    "do not show how many GPUs": lambda: without(lines("time power"), 50),
    "rows of one GPU at two times": lambda: lines(times_s=[0]),
    "line 2: '01/03/2026 12:00:00.000' is not a time": lambda: [
        line.replace("2026/03/01", "01/03/2026") for line in lines()
    ],
    "line 2: '100,00 W' is not a power": lambda: [
        line.replace(", ", ";").replace(".00 W", ",00 W") for line in lines()
    ],
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_refusal_gives_a_command_whose_log_is_read(cli, save, cause):
    message = refusal(cli, "report", save(REFUSED[cause]()))
    assert cause in message
    query = shlex.split(re.search(r"'(nvidia-smi .*?)'", message)[1])[1].partition("=")[2]
    columns = {heading.split()[0]: column for column, heading in HEADINGS.items()}
    result = report(cli, save(lines(" ".join(columns[name] for name in query.split(",")))))
    assert (result["total_energy_j"], result["warnings"]) == (about(18000), [])


def test_what_cannot_be_one_hosts_run_is_refused(cli, save):
    assert "gpu.csv:125: the time goes back by 60 s" in refusal(cli, "report", save(lines() * 2))
    head, *rows = lines()
    mixed = [f"hostname, {head}", *(f"{host}, {row}" for row in rows for host in "ab")]
    assert "gpu.csv:3: it has the rows of several hosts" in refusal(cli, "report", save(mixed))
    absent = [re.sub(r"\d+.00 W", "[N/A]", line) for line in lines()]
    assert "no figure for power" in refusal(cli, "report", save(absent))
    (path := save([])).write_text("".join(lines()), encoding="utf-16")
    assert "iconv" in refusal(cli, "report", path)


def test_only_a_uuid_joins_the_gpus_of_two_logs(cli, save):
    def total_j(columns):
        paths = [save(lines(columns, range(n, n + 61)), f"{n}.csv") for n in (0, 30)]
        return report(cli, *paths)["total_energy_j"]

    assert total_j("time uuid name power") == about(90 * 300)
    assert total_j(USUAL) == about(120 * 300)
    assert report(cli, save(lines()), save(lines(), "copy.csv"))["total_energy_j"] == about(18000)


def test_a_directorys_logs_are_read_unless_it_holds_records(cli, save):
    directory = save(lines(), "job/gpu.csv").parent
    save(lines("time load"), "job/load.csv")
    result = report(cli, directory)
    assert result["total_energy_j"] == about(18000)
    assert warned(result, "load.csv looks like a log of nvidia-smi")
    head = {"type": "session_start", "ts": "2026-03-01T12:00:00Z", "run_id": "a"}
    tail = {**head, "type": "session_end", "duration_s": 1, "total_energy_j": 5}
    save([f"{json.dumps(row)}\n" for row in (head, tail)], "job/run.jsonl")
    assert report(cli, directory)["total_energy_j"] == 5


def test_diff_the_page_and_reanalysis_take_a_log(cli, save):
    before, after = save(lines(), "before.csv"), save(lines(times_s=range(91)), "after.csv")
    assert cli.run("diff", "--fail-above", "10%", before, after).returncode == 1
    succeed(cli, "diff", "--fail-above", "60%", before, after)
    assert H100 in make_page(cli, before).read_text()
    assert b"in step with its polls" in succeed(cli, "report", "--methods", before).stdout
    assert report(cli, "--reanalyse", before) == report(cli, before)


@pytest.mark.unsanitized
@pytest.mark.parametrize("poll_s", POLLS_S)
def test_the_bound_covers_the_truth(cli, poll_s):
    path, covered = cli.directory / "gpu.csv", []
    for seed in range(500, 528):
        true_j = write_log(path, seed, LOADS[seed % len(LOADS)], poll_s, named=seed % 3 > 0)
        result = report(cli, path)
        covered.append(abs(result["total_energy_j"] - true_j) <= result["error_j"])
    assert sum(covered) >= 0.9 * len(covered)


@pytest.mark.unsanitized
def test_the_bounds_of_gpus_that_work_in_step_add_up_whole(cli):
    write_log(path := cli.directory / "gpu.csv", 1, training, 5, gpus=8)
    result = report(cli, path)
    assert result["error_j"] == about(sum(device["error_j"] for device in result["devices"]))
