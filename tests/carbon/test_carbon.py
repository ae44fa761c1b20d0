"""Carbon and cost in the commands that measure."""

import time

import pytest
from cli_harness import PATIENCE_S, fields, rows, wait_until, warnings

COMMANDS = {
    "run": ["sleep", "0.3"],
    "wrap": ["sleep", "0.3"],
    "record": ["sleep", "0.3"],
    "monitor": ["--count", "3", "--window", "0.1"],
}


def measure(cli, *options, command="run"):
    path = cli.directory / "r.jsonl"
    done = cli.run(command, "--output", path, *options, *COMMANDS[command])
    assert done.returncode == 0, done.stderr
    return done.stderr, rows(path, "session_end")[-1]


def rates(cli, *options):
    path = cli.directory / "r.jsonl"
    done = cli.run("run", "--output", path, *options, "true")
    assert done.returncode == 0, done.stderr
    return rows(path, "session_start")[-1]["rates"]


@pytest.mark.parametrize("command", COMMANDS)
def test_every_summary_has_carbon_and_cost(cli, simulate, command):
    simulate("datacenter*2").set_power(500)
    prices = ["--price-kwh", "$0.12", "--price-gpu-hour", "2.5"]
    stderr, end = measure(cli, "--region", "de", "--pue", "1.5", *prices, command=command)

    kwh = end["total_energy_j"] / 3.6e6 * 1.5
    assert end["co2e_g"] == pytest.approx(kwh * 329.6, rel=1e-4)
    assert end["electricity_cost"] == pytest.approx(kwh * 0.12, rel=1e-4)
    assert end["rental_cost"] == pytest.approx(2 * end["duration_s"] / 3600 * 2.5, rel=0.01)
    line = fields(stderr)
    assert float(line["co2e"].removesuffix("g")) == pytest.approx(end["co2e_g"], rel=0.01)
    for name in ("electricity_cost", "rental_cost"):
        assert float(line[name].removeprefix("$")) == pytest.approx(end[name], rel=0.051)
    for words in ("Ember", "Germany", "2025", "life-cycle", "PUE of 1.5", "measured devices only"):
        assert words in end["footprint_note"]
    assert end["footprint_note"].encode() in stderr


def test_there_is_no_default(cli, simulate):
    simulate()
    stderr, end = measure(cli)
    assert [end[name] for name in ("co2e_g", "electricity_cost", "rental_cost", "rates")] == [
        None
    ] * 4
    assert b"co2e" not in stderr and b"cost" not in stderr


def test_an_estimate_keeps_its_label(cli):
    stderr, end = measure(cli, "--intensity", "400", "--price-gpu-hour", "2")
    assert (end["co2e_g"], end["rental_cost"]) == (None, None)
    expected_g = end["estimated_energy_j"] / 3.6e6 * 400
    assert end["estimated_co2e_g"] == pytest.approx(expected_g, rel=0.01)
    assert "estimated_co2e" in fields(stderr) and "co2e" not in fields(stderr)


@pytest.mark.parametrize(
    ("name", "code", "intensity", "year", "basis"),
    [
        ("ca", "CA", 190.7, 2025, "life-cycle"),
        ("Us-Ca", "US-CA", 179.1, 2023, "direct"),
        ("new york", "US-NY", 211.7, 2023, "direct"),
        ("deu", "DE", 329.6, 2025, "life-cycle"),
        ("UK", "GB", 217.4, 2025, "life-cycle"),
        ("Ukraine", "UA", 250.5, 2022, "life-cycle"),
        ("WORLD", "world", 458.3, 2025, "life-cycle"),
        ("us-east1", "us-east1", 575.77, 2024, "direct"),
        ("US-EAST-1", "us-east-1", 244.8, 2023, "direct"),
        ("West Europe", "westeurope", 253.6, 2025, "life-cycle"),
    ],
)
def test_regions(cli, name, code, intensity, year, basis):
    found = rates(cli, "--region", name)
    keys = ("region", "intensity_g_per_kwh", "year", "basis")
    assert [found[key] for key in keys] == [code, intensity, year, basis]


@pytest.mark.parametrize("order", [1, -1])
def test_an_intensity_wins_over_the_region(cli, order):
    found = rates(cli, *["--region=FR", "--intensity=12,5"][::order])
    assert (found["region"], found["intensity_g_per_kwh"], found["basis"]) == ("FR", 12.5, None)


@pytest.mark.parametrize(
    ("text", "price", "currency"),
    [("0.12", 0.12, None), ("€0,30", 0.3, "€"), ("0.3 eur", 0.3, "EUR"), ("0", 0, None)],
)
def test_prices(cli, text, price, currency):
    found = rates(cli, "--price-kwh", text)
    assert (found["price_kwh"], found["currency"]) == (price, currency)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--region=Germny"], "DE (Germany)"),
        (["--region=tx"], "US-TX (Texas)"),
        (["--region=us-east-1a"], "us-east-1 (AWS)"),
        (["--region=CA-QC"], "CA (Canada)"),
        (["--region=Georgia"], "US-GA"),
        (["--region=" + "x" * 5000], "give a country"),
        (["--intensity=-3"], "from 0 to 5000"),
        (["--intensity=1e9"], "from 0 to 5000"),
        (["--intensity=1,050"], "decimals or thousands"),
        (["--intensity=absent.csv"], "No such file"),
        (["--intensity=."], "Is a directory"),
        (["--pue=0.9"], "from 1 to 10"),
        (["--pue=nan"], "from 1 to 10"),
        (["--price-kwh=bash.12"], "in quotes"),
        (["--price-gpu-hour=.50"], "in quotes"),
        (["--price-kwh=-1"], "give a price"),
        (["--price-kwh=1EUR", "--price-gpu-hour=$2"], "one currency"),
    ],
)
def test_bad_rates_stop_the_command_from_starting(cli, options, words):
    done = cli.run("run", *options, "echo", "ran")
    assert (done.returncode, done.stdout) == (2, b"")
    assert words in done.stderr.decode()


def write_table(cli, intensities, step_s):
    """Its last row starts now."""
    first_s = int(time.time()) - step_s * (len(intensities) - 1)
    lines = [f"{first_s + i * step_s},{value}\n" for i, value in enumerate(intensities)]
    (cli.directory / "grid.csv").write_text("".join(lines))


def test_a_table_gives_the_hours_figure(cli, simulate):
    simulate()
    write_table(cli, [900, 800, 123], 3600)
    _, end = measure(cli, "--intensity", "grid.csv")
    assert end["co2e_g"] == pytest.approx(end["total_energy_j"] / 3.6e6 * 123, rel=1e-4)
    assert (end["rates"]["source"], end["rates"]["year"]) == (
        "the table grid.csv",
        int(end["ts"][:4]),
    )


def test_an_old_table_is_refused_before_the_job_starts(cli):
    (cli.directory / "old.csv").write_text("2024-01-01 00:00,300\n")
    done = cli.run("run", "--intensity", "old.csv", "--output", "r.jsonl", "echo", "ran")
    assert (done.returncode, done.stdout) == (1, b"")
    assert b"does not cover the run" in done.stderr
    assert not (cli.directory / "r.jsonl").exists()


def test_a_job_that_outlasts_its_table_is_unharmed(cli, simulate):
    simulate()
    write_table(cli, [300, 300], 4)
    end_s, path = time.time() + 4, cli.directory / "r.jsonl"
    job = cli.start("run", "--intensity=grid.csv", "--price-kwh=1", "-o", path, "cat")
    wait_until(lambda: time.time() > end_s)
    _, stderr = job.communicate(timeout=PATIENCE_S)
    end = rows(path, "session_end")[0]
    assert (job.returncode, end["co2e_g"]) == (0, None)
    assert end["electricity_cost"] > 0
    assert b"does not cover the run" in warnings(stderr)[0]
    assert "does not cover the run" in end["warnings"][0]
