"""Carbon and cost in reports, and hourly tables as people save them."""

import json
from datetime import datetime, timedelta
from pathlib import Path

import pytest
from page_records import START_S, Record

TABLES = Path(__file__).parent / "tables"
PLAIN = (TABLES / "plain.csv").read_text()
INTENSITIES = [312, 298.5, 1104.25, 87]
IN_KG = "".join(f"{line[:16]},{float(line[17:]) / 1000:.5f}\n" for line in PLAIN.splitlines()[1:])
# The run starts at 22:30, with half an hour at 100 W, an hour at 700 W and half an hour at 200 W.
TRUE_G = 0.05 * 312 + 0.7 * 298.5 + 0.1 * 1104.25


def power(_, time_s):
    return 100 if time_s < 1800 else 700 if time_s < 5400 else 200


def report(cli, *arguments):
    done = cli.run("report", "--json", *arguments)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def with_table(cli, content):
    Record(power, 7200, interval_s=60).write(cli.directory / "r.jsonl")
    (cli.directory / "t.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    return cli.run("report", "--json", "--intensity", "t.csv", "r.jsonl")


def spelled(time_format, shift_h=0, heading="time,intensity\n"):
    first = datetime(2025, 3, 1, 22) + timedelta(hours=shift_h)
    times = [(first + timedelta(hours=i)).strftime(time_format) for i in range(4)]
    return heading + "".join(f'"{time}",{value}\n' for time, value in zip(times, INTENSITIES))


def test_the_worked_example(cli, tmp_path):
    Record(lambda *_: 364722 / 746, 746).write(tmp_path / "r.jsonl")
    options = ["--region=DE", "--price-kwh=$0.12", "--price-gpu-hour=2.50", "r.jsonl"]
    figures = report(cli, *options)
    assert figures["electricity_cost"] == pytest.approx(0.10131 * 0.12, rel=1e-4)
    assert figures["co2e_g"] == pytest.approx(0.10131 * 329.6, rel=1e-4)
    assert figures["rental_cost"] == pytest.approx(746 / 3600 * 2.5)
    text = cli.run("report", *options).stdout.decode()
    for words in ("101.31", "$0.012", "$0.52", "Ember", "2025", "life-cycle", "devices only"):
        assert words in text


SAVED = {
    **{path.stem: path.read_bytes() for path in sorted(TABLES.glob("*.csv"))},
    "bom-crlf": "\ufeff" + PLAIN.replace("\n", "\r\n\r\n"),
    "returns": PLAIN.replace("\n", "\r"),
    "no-heading": "\ufeff" + PLAIN.split("\n", 1)[1],
    "title": "Carbon intensity, by date and hour\nExported,2025-04-01 10:00\n,\n" + PLAIN,
    "semicolons": "sep=;\n" + PLAIN.replace(",", ";").replace(".", ","),
    "tabs": PLAIN.replace(",", " \t "),
    "reversed": "\n".join([PLAIN.split("\n")[0], *reversed(PLAIN.split("\n")[1:])]),
    "spaced": PLAIN.replace("1104", "1\u202f104"),
    "two-line-cells": 'note,time,"carbon\nintensity"\n'
    + "".join(f'"a ""b""\nc",{row}\n' for row in PLAIN.splitlines()[1:]),
    "clock-first": spelled('%H:%M","%Y-%m-%d', heading="hour (UTC),date,intensity\n"),
    "uk-grid": spelled('%d/%m/%Y","%H:%M', heading="DATE_GMT,TIME_GMT,CARBON_INTENSITY\n"),
    "date-from-to": spelled('%F","%H:%MZ","23:59Z', heading="date,from,to,actual\n"),
    "three-times": spelled('%F","%R","%FT%T+01:00', 1, "Date,Heure,Date - Heure,Taux de CO2\n"),
    "abbreviated": spelled('%F %R","140', heading="timestamp,WND,avg_CI\n"),
    "beside-a-price": spelled('%F %R","80","5', heading="time,carbon price,actual load,co2\n"),
    "row-of-units": "time,co2\n,kg/kWh\n" + IN_KG,
    "any-time-heading": "when,kg/kWh\n" + IN_KG,
    "both-ends": "end time,start time,g_per_kwh\n"
    + "".join(f"2025-04-01 00:00,{line}\n" for line in PLAIN.splitlines()[1:]),
    "from-and-end": "from,co2,end time\n" + PLAIN.split("\n", 1)[1].replace("\n", ",09:00\n"),
    "twice": PLAIN + PLAIN,
    "iso": spelled("%Y-%m-%dT%H:%M:%S.000Z"),
    "offset": spelled("%Y-%m-%dT%H:%M+05:30", 5.5, "local time,intensity\n"),
    "behind": spelled("%Y%m%dT%H%M%S-0800", -8),
    "day-first": spelled("%d/%m/%Y %H:%M"),
    "month-first": spelled("%m/%d/%y %I:%M %p"),
    "names": spelled("%a, %d %B %Y %H:%M:%S GMT"),
    "ordinals": spelled("%A %b. %dth, %y, %I%p"),
    "no-separators": spelled("%d%b%Y_%H%M"),
    "unix": "".join(f"{START_S - 1800 + 3600 * i:.0f},{v}\n" for i, v in enumerate(INTENSITIES)),
    "serial": "".join(f"{45717 + (22 + i) / 24:.5f},{v}\n" for i, v in enumerate(INTENSITIES)),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_table_however_it_was_saved(cli, name):
    done = with_table(cli, SAVED[name])
    assert done.returncode == 0, done.stderr
    figures = json.loads(done.stdout)
    assert figures["co2e_g"] == pytest.approx(TRUE_G, rel=1e-9)
    assert figures["rates"]["basis"] == ("life-cycle" if name == "electricity-maps" else None)


def test_a_row_of_a_daily_table_holds_for_its_day(cli):
    done = with_table(cli, "2025-02-28,1\n2025-03-01,200\n2025-03-02,400\n")
    assert json.loads(done.stdout)["co2e_g"] == pytest.approx(0.75 * 200 + 0.1 * 400)


def test_pounds_are_converted(cli):
    done = with_table(cli, PLAIN.replace("intensity", "CO2 (lbs/MWh)"))
    assert json.loads(done.stdout)["co2e_g"] == pytest.approx(TRUE_G * 0.45359237)


REFUSED = {
    "empty": ("", "no row with a time"),
    "utf-16": (PLAIN.encode("utf-16"), "UTF-8"),
    "late": (PLAIN.replace("2025-03-01 22:00,312\n", ""), "no figure for 2025-03-01 22:30"),
    "short": (PLAIN.split("2025-03-02")[0], "no figure for 2025-03-02 00:00"),
    "hole": (PLAIN.replace("2025-03-01 23:00,298.5\n", ""), "no figure for 2025-03-01 23:00"),
    "blank": (PLAIN.replace("298.5", ""), "no figure for 2025-03-01 23:00"),
    "date": ("01/03/2025 22:00,1\n01/03/2025 23:00,2\n", "2025-03-01 22:00 UTC or 2025-01-03"),
    "mixed": ("13/03/2025 22:00,1\n03/14/2025 23:00,2\n", "some dates have the day first"),
    "no-such-day": (PLAIN.replace("03-02 00", "02-30 00"), "line 4: '2025-02-30 00:00'"),
    "word": (PLAIN.replace("298.5", "high"), "line 3: 'high'"),
    "first-word": (PLAIN.replace("312", "about 312"), "line 2: 'about 312'"),
    "hour-ending": ("date,hour,co2\n2025-03-01,23,1\n2025-03-01,24,2\n", "line 3: '2025-03-01 24'"),
    "ends": (PLAIN.replace("datetime", "Hour ending"), "ends of periods"),
    "zone-abroad": (PLAIN.replace("datetime", "Tid (CET)"), "not in UTC"),
    "stray-rows": ("2025-02-20,7\n2025-02-28,8\n2025-03-09,9\n", "no figure for 2025-03-01 22:30"),
    "zone-above-units": (
        PLAIN.replace("datetime,intensity", "Time (CET),co2\n,g/kWh"),
        "not in UTC",
    ),
    "negative": (PLAIN.replace("298.5", "-2"), "line 3: '-2'"),
    "thousands": ('time,intensity\n2025-03-01 22:00,"1,104"\n', "decimals or thousands"),
    "bare-commas": (PLAIN.replace(".", ","), "line 3 has more cells"),
    "two-zones": (PLAIN + "2025-03-01 23:00,5\n", "lines 3 and 6"),
    "local": (PLAIN.replace("datetime", "Time (CET)"), "not in UTC"),
    **{
        heading: (PLAIN.replace("datetime,intensity", heading), "no heading names a carbon")
        for heading in (
            "time,price",
            "when,Temperature",
            "time,°C",
            "time,Carbon price (EUR/t)",
            "time,CO2 (ppm)",
            "time,Actual generation",
            "time,Value (USD)",
        )
    },
    "kg-unsaid": ("time,intensity\n" + IN_KG, "highest value, 1.10425, is too low for g/kWh"),
    "kg-no-heading": (IN_KG, "put the unit in the heading"),
    "marginal": (PLAIN.replace("intensity", "MOER"), "does not give the whole unit"),
    "a-total": ("time,CO2 emissions (kg)\n" + IN_KG, "does not give the whole unit"),
    "rte": (spelled('%F","%R', heading="Date,Heures,Taux de Co2\n"), "often in local time"),
    "date-and-clock": (spelled('%F","%R', heading="date,slot,co2\n"), "often in local time"),
    "settlement": (
        "SETTLEMENT_DATE,SETTLEMENT_PERIOD,CARBON_INTENSITY\n2025-03-01,45,9\n2025-03-01,46,8\n",
        "often in local time",
    ),
    "german": (PLAIN.replace("datetime", "Datum"), "often in local time"),
    "zone-in-title": ("All times are CET\n" + PLAIN, "often in local time"),
    "rivals": ("time,intensity DE,intensity FR\n2025-03-01 22:00,1,2\n", "columns 2 and 3"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_doubtful_table_is_refused_with_the_cause(cli, name):
    content, words = REFUSED[name]
    done = with_table(cli, content)
    assert done.returncode != 0 and done.stdout == b""
    assert words in done.stderr.decode()


def test_a_very_clean_grid_is_believed_with_its_unit(cli):
    done = with_table(cli, "time,intensity (g/kWh)\n" + IN_KG)
    assert json.loads(done.stdout)["co2e_g"] == pytest.approx(TRUE_G / 1000)


def test_a_huge_table_is_refused(cli, tmp_path):
    with (tmp_path / "t.csv").open("wb") as file:
        file.truncate(1 << 30)
    assert b"limit of 64 MiB" in cli.run("run", "--intensity", "t.csv", "true").stderr


def test_the_time_between_runs_needs_no_figure(cli, tmp_path):
    Record(lambda *_: 1000, 1800, interval_s=60).write(tmp_path / "a.jsonl")
    later = {"start_s": START_S + 9000, "run_id": "later"}
    Record(lambda *_: 2000, 1800, interval_s=60, **later).write(tmp_path / "b.jsonl")
    (tmp_path / "t.csv").write_text(PLAIN.replace("298.5", ""))
    figures = report(cli, "--intensity=t.csv", "a.jsonl", "b.jsonl")
    assert figures["co2e_g"] == pytest.approx(0.5 * 312 + 87)


def recorded(intensity, source, **others):
    return {"intensity_g_per_kwh": intensity, "source": source, "year": 2024, **others}


def test_a_killed_run_keeps_its_rates_and_options_replace_them(cli, tmp_path):
    rates = recorded(100, "the grid", pue=2, price_kwh=0.5, currency="EUR")
    Record(lambda *_: 1000, 3600, interval_s=60, rates=rates).write(tmp_path / "r", killed=True)
    figures = report(cli, "r")
    assert (figures["co2e_g"], figures["electricity_cost"]) == pytest.approx((200, 1))
    figures = report(cli, "--region=FR", "r")
    assert (figures["co2e_g"], figures["electricity_cost"]) == pytest.approx((82.8, 1))
    assert report(cli, "--price-gpu-hour=$3", "r")["electricity_cost"] is None


def test_each_node_has_its_own_rates_and_a_shared_gpu_counts_once(cli, tmp_path):
    for rank, (host, intensity) in enumerate([("a", 100), ("a", 100), ("b", 700)]):
        rates = recorded(intensity, f"grid {host}", price_gpu_hour=2)
        heading = {"hostname": host, "rank": rank, "pid": rank + 1, "job": "7", "rates": rates}
        Record(lambda *_: 1000, 3600, interval_s=60, **heading).write(tmp_path / f"{rank}.jsonl")
    figures = report(cli, "0.jsonl", "1.jsonl", "2.jsonl")
    assert (figures["co2e_g"], figures["rental_cost"]) == pytest.approx((800, 4))
    assert figures["rates"]["intensity_g_per_kwh"] == pytest.approx(400)
    assert "grid a; 2024" in figures["footprint_note"] and "grid b" in figures["footprint_note"]
