"""What `report --html` puts in the page."""

import html
import itertools
import json
import re
import statistics

import cli_harness
import pytest
from made_records import Session, gpu, save
from page_records import HOSTILE, START_S, Record, hostile, stalling, training, write_job
from report_harness import make_page

LIMIT_BYTES = 2_000_000


def charts(path):
    pattern = r'<h3>([^<]*)</h3><script type="application/json">(.*?)</script>'
    return {title: json.loads(data) for title, data in re.findall(pattern, path.read_text())}


def words(path):
    text = re.sub(r"<(script|style).*?</\1>", "", path.read_text(), flags=re.DOTALL)
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", text)).split())


def drawn_energy_j(chart):
    means = [series["mean"] for series in chart["series"]]
    widths_s = [chart["width_s"]] * (len(means[0]) - 1)
    widths_s.append(chart["span_s"] - sum(widths_s))
    return sum((mean or 0) * width_s for row in means for mean, width_s in zip(row, widths_s))


def test_figures_and_charts_match_the_run(cli, tmp_path):
    record = training().write(tmp_path / "r.jsonl")
    page = make_page(cli, "--region=DE", "--price-kwh=$120", record)
    for figure in (
        "60.10 kJ",
        "16.69 Wh",
        "1 min 40 s",
        "601.0 W",
        "5.502 g",
        "$2.00",
        "20 steps",
    ):
        assert figure in words(page)
    for phrase in ("Ember", "life-cycle", "measured devices only", "forward 12.00 kJ 20.0%"):
        assert phrase in words(page)
    assert "Incomplete" not in words(page)

    found = charts(page)
    assert found["Total power"]["series"][0]["mean"] == [201] * 50 + [1001] * 50
    assert found["Power by device"]["series"][1]["mean"] == [101] * 50 + [501] * 50
    assert found["Energy per step"]["first"] == list(range(1, 21))
    assert found["Energy per step"]["series"][0]["mean"] == [1005] * 10 + [5005] * 10
    assert found["Loss by step"]["series"][0]["mean"] == pytest.approx(
        [4 - n / 10 for n in range(20)]
    )


def test_loss_is_drawn_against_the_energy_so_far(cli, tmp_path):
    chart = charts(make_page(cli, training().write(tmp_path / "r.jsonl")))["Loss by energy"]
    assert chart["at_j"] == list(itertools.accumulate([1005] * 10 + [5005] * 10))
    assert chart["series"][0]["mean"] == pytest.approx([4 - n / 10 for n in range(20)])


def test_findings_lead_and_the_chart_has_each_reading_and_band(cli, tmp_path):
    page = make_page(cli, stalling(tmp_path / "r.jsonl"))
    assert re.search(r"Findings Waiting for the data loader .* 4 s 40.0% of the time", words(page))
    assert words(page).index("Findings") < words(page).index("Zoom in to see each reading")
    assert len(re.findall(r"Wh\b", words(page))) == 1  # The conversion, among the particulars.

    chart = charts(page)["Power"]
    ((edges_ms, watts),) = (series.values() for series in chart["closeup"]["series"])
    assert sum(edges_ms) == 10_000 and statistics.median(edges_ms) == 20
    drawn_j = sum(length_ms * power_w for length_ms, power_w in zip(edges_ms[1:], watts)) / 1000
    assert drawn_j == pytest.approx(drawn_energy_j(chart), rel=0.002)
    steps, data = chart["lanes"]
    assert (data["name"], data["starts_ms"]) == ("data", [2000] + [400] * 19)
    assert (steps["starts_ms"], steps["lengths_ms"]) == ([2200] + [400] * 19, [200] * 20)


def test_a_record_without_readings_still_has_bands(cli, tmp_path):
    chart = charts(make_page(cli, stalling(tmp_path / "r.jsonl", readings="off")))["Power"]
    assert "closeup" not in chart and len(chart["lanes"]) == 2


def test_a_long_run_says_where_it_has_readings_and_bands(cli, tmp_path):
    page = make_page(cli, stalling(tmp_path / "r.jsonl", steps=3500))
    assert page.stat().st_size < LIMIT_BYTES / 2
    assert "From 0 s to 20 min it zooms to single readings." in words(page)
    assert "have bands only from 0 s to 20 min 2 s." in words(page)


def test_a_real_run(cli, simulate, tmp_path):
    simulate("datacenter*2", noise_w=0).set_power(400)
    loop = "for i in 1 2 3 4; do sleep 0.3; echo step $i/4 loss:0.$i; done"
    cli.run("wrap", "-o", "r.jsonl", "--interval=200ms", "sh", "-c", loop)
    found = charts(make_page(cli, "r.jsonl"))
    total_j = cli_harness.rows(tmp_path / "r.jsonl", "session_end")[0]["total_energy_j"]
    for title in ("Total power", "Power by device"):
        assert drawn_energy_j(found[title]) == pytest.approx(total_j, rel=0.005)
    assert found["Loss by step"]["series"][0]["mean"][-1] == 0.4


def test_a_run_with_no_sensor_has_no_curve(cli):
    cli.run("run", "-o", "r.jsonl", "--region=DE", "true")
    page = make_page(cli, "r.jsonl")
    assert charts(page) == {}
    assert "Estimated energy" in words(page) and "Estimated carbon" in words(page)


def test_a_killed_run_is_marked(cli, tmp_path):
    page = make_page(cli, training().write(tmp_path / "r.jsonl", killed=True))
    assert "Incomplete" in words(page) and "60.10 kJ" in words(page)


def test_a_gap_is_not_drawn_as_zero(cli, tmp_path):
    record = Record(lambda _, t: None if 3 <= t < 5 else 250, 8).write(tmp_path / "r.jsonl")
    series = charts(make_page(cli, record))["Power"]["series"][0]
    assert series["mean"] == series["high"] == [250] * 3 + [None] * 2 + [250] * 3


def test_findings_name_the_odd_gpu(cli, tmp_path):
    record = Record(lambda gpu, _: 300 if gpu == 5 else 600, 60, 8).write(tmp_path / "r.jsonl")
    assert "Unlike its peers: gpu5 at 50.0% of their power." in words(make_page(cli, record))


def test_a_week_is_small_and_keeps_its_peaks(cli, tmp_path):
    def power(gpu, time_s):
        return 690.5 if time_s == 300_000 else 100.5 + (time_s / 20 * 37 + gpu) % 200

    record = Record(power, 7 * 86400, gpus=8, interval_s=20)
    record.peaks[3, 100_000] = 777
    for n in range(record.duration_s // 20):
        record.step(n, 20 * n, 20 * n + 20, loss=9 if n == 12345 else 1 / (n + 1))
    page = make_page(cli, record.write(tmp_path / "r.jsonl"))
    assert page.stat().st_size < LIMIT_BYTES

    found = charts(page)
    devices, total = found["Power by device"], found["Total power"]
    assert devices["width_s"] > 20
    assert devices["series"][3]["high"][int(100_000 / devices["width_s"])] == 777
    assert max(total["series"][0]["high"]) == 8 * 690.5 > max(total["series"][0]["mean"])
    assert max(found["Energy per step"]["series"][0]["high"]) == 8 * 690.5 * 20
    assert max(found["Loss by step"]["series"][0]["high"]) == 9
    true_j = sum(so_far[-1] for so_far in record.so_far)
    assert drawn_energy_j(total) == pytest.approx(true_j, rel=1e-4)


@pytest.mark.parametrize(("nodes", "rows"), [(2, 8), (8, 32), (40, 40), (300, 150)])
def test_a_job_of_many_nodes(cli, tmp_path, nodes, rows):
    page = make_page(cli, write_job(tmp_path / "job", nodes))
    total, parts = charts(page).values()
    true_j = sum(4 * (300 + node + t % 7) for node in range(nodes) for t in range(60))
    assert drawn_energy_j(total) == pytest.approx(true_j, rel=1e-3)
    assert (len(parts["series"]), parts["map"]) == (rows, nodes > 2)
    assert f"{nodes} nodes" in words(page) and page.stat().st_size < LIMIT_BYTES


def test_a_peak_is_kept_where_samples_give_only_their_power(cli, tmp_path):
    rows = Session([gpu(0, [(-1, 100), (777, 987), (778, 100)])], 0, 30_000, killed=True).rows()
    for row in rows[1:]:
        del row["devices"][0]["peak_power_w"]
    (chart,) = charts(make_page(cli, save(tmp_path / "r.jsonl", rows))).values()
    assert chart["width_s"] > 1 and max(chart["series"][0]["high"]) == 987


def test_several_runs_each_get_a_section(cli, tmp_path):
    for n in range(25):
        training(run_id=f"try{n}", start_s=START_S + 200 * n).write(tmp_path / "r.jsonl")
    page = make_page(cli, "r.jsonl")
    assert all(f"try{n} " in words(page) for n in range(25))
    sections = re.findall(r'<section id="(.*?)"', page.read_text())
    assert sections == re.findall(r'href="#(.*?)"', page.read_text())
    assert sections == [f"run-{n}" for n in range(6, 26)]
    assert "latest 20 are shown" in words(page)
    assert "try3" not in words(make_page(cli, "--run-id=try4", "r.jsonl"))


def test_several_runs_are_also_totalled(cli, tmp_path):
    for start_s, killed in (0, True), (100, False):
        run = Session([gpu(0, 360)], start_s, start_s + 10, run_id=f"at{start_s}", killed=killed)
        run.save(tmp_path / "r.jsonl")
    shown = " ".join(words(make_page(cli, "--intensity=1000", "r.jsonl")).split())
    assert "used at least 7.200 kJ (gpu) in 20 s, for 2.000 g of CO₂e." in shown


def test_users_text_stays_text(cli, tmp_path):
    page = make_page(cli, hostile().write(tmp_path / "r.jsonl"))
    assert "<img" not in page.read_text() and "<!--" not in page.read_text()
    assert words(page).count(HOSTILE) >= 7
    assert charts(page)["Loss by step"]["series"][0]["name"] == f"loss{HOSTILE}"


@pytest.mark.parametrize("option", ["--html", "--trace"])
def test_a_file_that_cannot_or_must_not_be_written(cli, tmp_path, option):
    first, second = training().write(tmp_path / "a.jsonl"), training().write(tmp_path / "b.jsonl")
    before = first.read_bytes()
    for target, cause in [(first, b"is a record"), (tmp_path, b"Is a directory")]:
        done = cli.run("report", option, target, second)
        assert done.returncode != 0 and cause in done.stderr
    assert first.read_bytes() == before
    assert b"No space left" in cli.run("report", option, "/dev/full", second).stderr
    for _ in range(2):
        assert cli.run("report", option, "again", second).returncode == 0
