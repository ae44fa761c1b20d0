"""The phase fit against the truth of the simulated driver, and against an external meter."""

import pytest
from loads import RAPL, SQUARE_WAVES, TRACES, square_wave, training_run
from scenario import PHASES, Scenario, coverage, misplaced, miss, miss_j

needs_traces = pytest.mark.skipif(not TRACES, reason="JOULES_DATA is not set")


@pytest.mark.parametrize(
    ("boards", "settings"),
    [
        ("datacenter", {}),
        ("nobuffer", {}),
        ("repeating", {}),
        ("geforce", {}),
        ("geforce:buffer=0", {}),
        ("pascal", {}),
        (RAPL, {}),
        ("nobuffer,datacenter", {}),
        ("nobuffer", {"noise_w": 10}),
        ("nobuffer", {"jitter_ms": 2}),
        ("nobuffer:period_ms=80:filter_ms=0:window_ms=40", {}),
    ],
    ids=str,
)
def test_phases_of_a_70_ms_step(boards, settings):
    runs = [training_run(boards, seed, 0.07, 300, **settings) for seed in range(5)]
    for run in runs:
        assert misplaced(run.phases.values()) <= 0.03
        assert {name: phase.count for name, phase in run.phases.items()} == dict.fromkeys(
            PHASES, 300
        )
        phases_j = sum(phase.energy_j for phase in run.phases.values())
        assert phases_j == pytest.approx(run.total.step_energy_j, rel=0.002)
    assert coverage(phase for run in runs for phase in run.phases.values()) >= 0.9


def test_a_sensor_window_unlike_the_expected_one_is_found():
    run = training_run("nobuffer:filter_ms=0:window_ms=18:lag_ms=5", 0, 0.07, 300)
    assert misplaced(run.phases.values()) <= 0.03


@pytest.mark.parametrize("boards", ["datacenter", "nobuffer"])
def test_nested_phases_with_time_outside_any_window(boards):
    scenario = Scenario(boards).open()

    def work(power_w, duration_s):
        scenario.hold(power_w, duration_s * scenario.random.uniform(0.8, 1.2))

    for _ in range(400):
        with scenario.window("model"):
            with scenario.window("attention"):
                work(650, 0.02)
            work(300, 0.015)
            with scenario.window("experts"):
                work(500, 0.025)
        work(100, 0.02)
    phases = scenario.run().phases
    assert list(phases) == ["model", "attention", "experts"]
    for phase in phases.values():
        assert phase.separable
        assert miss(phase) <= 0.03


def test_a_load_in_step_with_the_sensor_is_not_separable():
    halves = {"on": (0.5, 650), "off": (0.5, 100)}
    for seed in range(5):
        phases = training_run("geforce:buffer=0", seed, 0.1, 100, halves, vary=0).phases
        for phase in phases.values():
            assert not phase.separable
            assert miss_j(phase) <= phase.error_j


def test_names_past_the_table_share_one_phase():
    scenario = Scenario().open()
    for request in range(1500):
        with scenario.window(f"request {request}"):
            scenario.hold(400, 0.01)
    run = scenario.run()
    assert sum(phase.count for phase in run.phases.values()) == 1500
    assert run.phases["(other)"].count == 1500 - 1024
    assert sum(phase.energy_j for phase in run.phases.values()) == pytest.approx(6000, rel=0.01)


@needs_traces
def test_recorded_a100_square_wave():
    for phase in square_wave(*SQUARE_WAVES["A100"]).phases.values():
        assert phase.separable
        assert miss(phase) <= 0.15


@needs_traces
def test_recorded_rtx_3090_square_wave():
    for phase in square_wave(*SQUARE_WAVES["RTX 3090"]).phases.values():
        assert not phase.separable
        assert miss_j(phase) <= phase.error_j
