"""The phase fit against the truth of the simulated driver, and against an external meter."""

import pytest
from loads import RAPL, SQUARE_WAVES, TRACES, layered, square_wave, stalling, training_run
from scenario import PHASES, Scenario, coverage, mean, misplaced, miss, miss_j, plain_j

needs_traces = pytest.mark.skipif(not TRACES, reason="JOULES_DATA is not set")


@pytest.mark.parametrize(
    ("boards", "settings"),
    [
        ("datacenter", {}),
        ("datacenter:buffer_skew_ms=230:lag_ms=6", {}),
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


@pytest.mark.parametrize(
    ("boards", "limit"),
    [
        *((boards, 0.03) for boards in ("datacenter", "ideal", "geforce", "dozing", RAPL)),
        *((boards, 0.06) for boards in ("nobuffer", "repeating", "geforce:buffer=0", "pascal")),
        ("datacenter:fall_ms=20:lag_ms=5", 0.03),
    ],
)
def test_steps_between_stalls_are_unbiased(boards, limit):
    for seed in range(10, 14):
        scenario = Scenario(boards, seed).open()
        stalling(scenario)
        run = scenario.run()
        assert miss(run.all_steps) <= limit
        assert miss_j(run.all_steps) <= run.all_steps.error_j
        assert run.total.mean_j == pytest.approx(run.all_steps.energy_j / 300)
        assert run.total.mean_error_j == pytest.approx(run.all_steps.error_j / 300)
        # Each step has only what the fit knew then, and that was soon enough.
        later = run.steps[100:]
        assert mean(step.energy_j / step.true_j for step in later) == pytest.approx(1, abs=limit)
        assert coverage(run.steps) >= 0.9


@pytest.mark.parametrize("boards", ["datacenter", "nobuffer", "geforce"])
@pytest.mark.parametrize("lags", ["rise_ms=20:fall_ms=20", "fall_ms=20", "rise_ms=20"])
def test_power_that_follows_the_load_slowly_is_not_taken_for_the_sensors_blur(boards, lags):
    for seed in range(3):
        run = training_run(f"{boards}:{lags}", seed, 0.07, 300)
        for name, phase in run.phases.items():
            plain_miss_j = abs(plain_j(run, name) - phase.true_j)
            assert miss_j(phase) <= max(plain_miss_j, phase.error_j)
        assert misplaced(run.phases.values()) <= 0.03


def test_a_sensor_window_unlike_the_expected_one_is_found():
    run = training_run("nobuffer:filter_ms=0:window_ms=18:lag_ms=5", 0, 0.07, 300)
    # So long a delay might be the power's own, which can leave the 7 ms phase at the plain curve.
    assert misplaced(run.phases.values()) <= 0.06
    assert all(miss(run.phases[name]) <= 0.05 for name in ("forward", "backward"))
    assert coverage(run.phases.values()) == 1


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
            assert (phase.separable, phase.fitted, phase.cause) == (False, False, "in_step")
            assert miss_j(phase) <= phase.error_j


def phases_named(run, word):
    return [phase for name, phase in run.phases.items() if name.startswith(word)]


def test_500_nested_layers_are_fitted():
    scenario = Scenario().open()
    layered(scenario, 25, 20, 0.01, 15)
    run = scenario.run()
    layers = phases_named(run, "layer")
    assert len(layers) == 500
    assert all(phase.separable and phase.fitted for phase in run.phases.values())
    assert misplaced(layers) <= 0.02
    assert coverage(run.phases.values()) >= 0.9


def test_layers_too_brief_to_separate_leave_their_blocks_separable():
    scenario = Scenario().open()
    layered(scenario, 5, 20, 0.0007, 150)
    run = scenario.run()
    blocks, layers = phases_named(run, "block"), phases_named(run, "layer")
    assert all(block.separable and miss(block) <= 0.04 for block in blocks)
    assert {(layer.separable, layer.cause) for layer in layers} == {(False, "brief")}
    assert coverage(layers) == 1
    assert sum(layer.energy_j for layer in layers) == pytest.approx(
        sum(block.energy_j for block in blocks)
    )


def test_a_kind_of_layer_is_separable_where_each_layer_repeats_too_seldom():
    scenario = Scenario("nobuffer").open()
    for _ in range(2):
        for layer in range(300):
            for kind, power_w in ("attention", 620), ("experts", 260):
                with scenario.window(kind), scenario.window(f"layer {layer} {kind}"):
                    scenario.hold(power_w, scenario.random.uniform(0.01, 0.03))
    phases = scenario.run().phases
    for kind in "attention", "experts":
        assert phases[kind].separable and miss(phases[kind]) <= 0.03


def test_a_phase_that_is_not_separable_among_others_has_the_plain_curves_figure():
    phases = {"forward": (0.45, 600), "blink": (0.005, 100), "backward": (0.545, 250)}
    run = training_run("datacenter", 0, 0.1, 200, phases)
    blink = run.phases["blink"]
    assert (blink.separable, blink.cause) == (False, "brief")
    assert blink.energy_j == pytest.approx(plain_j(run, "blink"))
    assert miss_j(blink) <= blink.error_j
    assert all(miss(run.phases[name]) <= 0.02 for name in ("forward", "backward"))
    assert sum(phase.energy_j for phase in run.phases.values()) == pytest.approx(
        run.total.step_energy_j
    )


def test_a_short_window_that_never_repeats_says_so():
    scenario = Scenario().open()
    with scenario.window("once"):
        scenario.hold(600, 0.01)
    scenario.hold(70, 1)
    phase = scenario.run().phases["once"]
    assert (phase.separable, phase.fitted, phase.cause) == (False, False, "few")


@pytest.mark.parametrize("earlier_ids", [0, 1500])
def test_names_that_never_repeat_leave_the_fit_alone(earlier_ids):
    def serve(with_ids):
        scenario = Scenario().open()
        for request in range(earlier_ids):
            with scenario.window(f"earlier {request}" if with_ids else "earlier"):
                scenario.hold(70, 0.001)
        for request in range(200):
            scenario.hold(70, scenario.random.uniform(0, 0.03))
            window = scenario.begin(f"request {request}") if with_ids else None
            for name, power_w, duration_s in ("prefill", 650, 0.015), ("decode", 250, 0.04):
                with scenario.window(name):
                    scenario.hold(power_w, duration_s * scenario.random.uniform(0.7, 1.3))
            if with_ids:
                scenario.do("end", window)
        return scenario.run().phases

    plain, named = serve(False), serve(True)
    for name in "prefill", "decode":
        # Past 1,024 names, a name's first window is among the others.
        assert (named[name].count, named[name].separable) == (200 - (earlier_ids > 0), True)
        assert named[name].mean_j == pytest.approx(plain[name].mean_j, rel=0.005)
        assert miss(named[name]) <= 0.03
    if not earlier_ids:
        requests = [phase for name, phase in named.items() if name.startswith("request")]
        assert coverage(requests) >= 0.9
        assert sum(request.energy_j for request in requests) == pytest.approx(
            named["prefill"].energy_j + named["decode"].energy_j
        )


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
        assert miss(phase) <= 0.08


@needs_traces
@pytest.mark.parametrize("name", ["NVIDIA GeForce RTX 3090", "NVIDIA H100 80GB HBM3", "Unknown"])
@pytest.mark.parametrize("more", ["", ":buffer=1:buffer_repeats=1"])
@pytest.mark.parametrize("shift_s", [0, 0.011, 0.027, 0.05, 0.068, 0.09])
def test_recorded_rtx_3090_square_wave(name, more, shift_s):
    for phase in square_wave("rtx3090", name, shift_s=shift_s, more=more).phases.values():
        assert not phase.separable
        assert miss_j(phase) <= phase.error_j


def test_the_bound_of_many_steps_does_not_grow_because_results_are_awaited():
    def bound_j(fresh):
        scenario = Scenario().open()
        if fresh:
            scenario.do("fresh")
        stalling(scenario)
        return scenario.run().all_steps.error_j

    assert bound_j(True) <= 1.5 * bound_j(False)


def between_stalls(scenario, parts, before=()):
    for _ in range(300):
        scenario.hold(70, scenario.random.uniform(0.02, 0.09))
        for part in before:
            scenario.hold(*part)
        with scenario.window():
            for power_w, duration_s in parts(scenario.random):
                scenario.hold(power_w, duration_s * scenario.random.uniform(0.9, 1.1))


UNEVEN_STEPS = {
    "short and hot, or long and cool": [
        lambda dice: [(680, 0.015) if dice.random() < 0.7 else (250, 0.2)]
    ],
    "hot at the edges": [lambda _: [(680, 0.012), (150, 0.03), (680, 0.012)]],
    "cool at the edges": [lambda _: [(100, 0.012), (680, 0.03), (100, 0.012)]],
    "after unnamed work": [lambda _: [(300, 0.045)], [(600, 0.015)]],
}


@pytest.mark.parametrize("boards", ["datacenter", "nobuffer", "geforce", RAPL])
@pytest.mark.parametrize("load", UNEVEN_STEPS)
def test_the_bound_covers_steps_that_have_no_one_power(boards, load):
    for seed in range(10, 13):
        scenario = Scenario(boards, seed).open()
        between_stalls(scenario, *UNEVEN_STEPS[load])
        steps = scenario.run().all_steps
        assert miss_j(steps) <= steps.error_j


@pytest.mark.parametrize("boards", ["datacenter", "nobuffer"])
def test_the_bound_covers_steps_that_no_reading_saw(boards):
    scenario = Scenario(boards).open()
    stalling(scenario, 100)
    scenario.do("starve", 8e9)
    stalling(scenario, 200)
    steps = scenario.run().all_steps
    assert miss_j(steps) <= steps.error_j
