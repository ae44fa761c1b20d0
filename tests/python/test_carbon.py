"""Carbon and cost in Python."""

import time
from pathlib import Path

from sdk_child import close_to, in_child, raises, rows_of, steady_sim


@in_child("datacenter*2")
def test_summary_has_the_footprint():
    import joules

    steady_sim(500, 500)
    prices = {"price_kwh": "0.30EUR", "price_gpu_hour": 2}
    with joules.Meter("r.jsonl", region="us-wa", pue=1.2, **prices) as meter:
        time.sleep(0.3)
    summary = meter.summary()
    footprint, kwh = summary.footprint, summary.energy_j / 3.6e6 * 1.2
    assert close_to(summary.co2e_g, kwh * 120.9, 1e-9)
    assert close_to(footprint.electricity_cost, kwh * 0.3, 1e-9)
    assert close_to(footprint.rental_cost, 2 * summary.duration_s / 3600 * 2, 1e-9)
    assert (footprint.year, footprint.basis, footprint.currency) == (2023, "direct", "EUR")
    assert "eGRID" in footprint.source and "eGRID" in repr(summary)
    end = rows_of("r.jsonl", "session_end")[0]
    assert close_to(end["co2e_g"], summary.co2e_g, 1e-9)
    assert {name: getattr(footprint, name) for name in end["rates"]} == end["rates"]


@in_child()
def test_intensity_is_a_number_or_a_path():
    import joules

    Path("grid.csv").write_text(f"{int(time.time())},250\n")
    for intensity, expected in [(0, 0), (1e-5, 1e-5), (312.5, 312.5), (Path("grid.csv"), 250)]:
        with joules.Meter(intensity=intensity) as meter:
            assert close_to(meter.summary().footprint.intensity_g_per_kwh, expected, 1e-12)
    with joules.Meter() as meter:
        assert meter.summary().footprint == joules.Footprint(*[None] * 12)


@in_child(None)
def test_bad_rates_raise():
    import joules

    with raises(ValueError, "FR (France)"):
        joules.Meter(region="Frnace")
    with raises(ValueError, "from 1 to 10"):
        joules.Meter(pue=float("nan"))
    Path("old.csv").write_text("2024-01-01 00:00,300\n")
    with raises(ValueError, "does not cover the run"):
        joules.Meter(intensity="old.csv")
