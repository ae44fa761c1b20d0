"""Writes scripts for play.c, which runs the meter on a virtual clock, and reads its answers."""

import contextlib
import os
import random
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

ROOT = Path(__file__).resolve().parents[2]
IDLE_W = 70
# A training step: each phase's share of the time, and its power.
PHASES = {
    "load": (0.15, 120),
    "forward": (0.30, 560),
    "backward": (0.45, 680),
    "update": (0.10, 380),
}
TEXTS = ("name", "source", "code", "cause")


class Scenario:
    """Settings are the driver's NVSIM_ variables in lower case; `options` are the meter's."""

    def __init__(self, boards="datacenter", seed=0, delay_s=1e-4, options=(), **settings):
        self.settings = {"boards": boards, "seed": seed, **settings}
        self.old_driver = self.settings.pop("old_driver", False)
        self.options = dict(options)
        self.delay_s = delay_s
        self.random = random.Random(seed)
        self.lines = []
        self.names = []
        self.time_ns = 0
        self.lead_ns = None

    def do(self, verb, number=0, text=""):
        self.lines.append(f"{verb}\t{number}\t{text}\n")

    def open(self, lead_s=3):
        self.wait(lead_s + self.random.uniform(0, 0.1))
        self.lead_ns = self.time_ns
        self.do("open")
        return self

    def wait(self, duration_s):
        self.time_ns += round(duration_s * 1e9)
        self.do("wait", round(duration_s * 1e9))

    def hold(self, power_w, duration_s, gpu=-1):
        if self.settings["boards"]:
            self.do("power", gpu, power_w)
        else:
            self.do("zone", power_w)
        self.wait(duration_s)

    def begin(self, name=None, late=False, units=None, gpu=None):
        """A window, or with no name a step. Returns its id. A late one waits for give()."""
        window_id = len(self.names)
        for verb, value in ("units", units), ("only", gpu):
            if value is not None:
                self.do(verb, window_id, value)
        self.do("mark" if late else "begin", window_id, name or "")
        self.names.append(name)
        return window_id

    def give(self, window_id):
        self.do("give", window_id, self.names[window_id] or "")

    @contextlib.contextmanager
    def window(self, name=None, **more):
        window_id = self.begin(name, **more)
        yield window_id
        self.do("end", window_id)

    def train(self, step_s, count, phases=PHASES, named=True, vary=0.1):
        for _ in range(count):
            with self.window():
                for name, (share, power_w) in phases.items():
                    with self.window(name) if named else contextlib.nullcontext():
                        self.hold(power_w, step_s * share * self.random.uniform(1 - vary, 1 + vary))

    def run(self, after_w=IDLE_W):
        self.do("stop")
        if after_w is not None:
            self.hold(after_w, 0)
        build = Path(os.environ.get("JOULES_BUILD_DIR", ROOT / "build"))
        program = build / "tests" / "meter" / ("play_old" if self.old_driver else "play")
        with tempfile.TemporaryDirectory() as sysfs:
            options = self.options if self.settings["boards"] else self._with_zone(Path(sysfs))
            arguments = [round(self.delay_s * 1e9), self.lead_ns]
            arguments += [word for option in options.items() for word in option]
            env = {f"NVSIM_{key.upper()}": str(value) for key, value in self.settings.items()}
            done = subprocess.run(
                [program, *map(str, arguments)],
                input="".join(self.lines),
                env={**env, "JOULES_SYSFS_ROOT": sysfs},
                text=True,
                capture_output=True,
                timeout=300,
            )
        assert done.returncode == 0, done.stderr
        return Outcome(done.stdout, self.names)

    def _with_zone(self, sysfs):
        zone = sysfs / "class" / "powercap" / "intel-rapl:0"
        zone.mkdir(parents=True)
        (zone / "name").write_text("package-0\n")
        (zone / "max_energy_range_uj").write_text("4000000000\n")
        (zone / "energy_uj").write_text("0\n")
        return {**self.options, "zone": zone / "energy_uj"}


class Outcome:
    def __init__(self, output, names):
        rows = defaultdict(list)
        for line in output.splitlines():
            kind, _, fields = line.partition("\t")
            if kind == "window":  # There may be a million, and they hold only numbers.
                words = fields.replace("=", "\t").split("\t")
                row = dict(zip(words[::2], map(float, words[1::2])))
            else:
                pairs = (field.split("=", 1) for field in fields.split("\t"))
                row = {key: value if key in TEXTS else float(value) for key, value in pairs}
            rows[kind].append(SimpleNamespace(**row))
        (self.total,) = rows["total"]
        self.devices, self.peeks, self.spans = rows["device"], rows["peek"], rows["span"]
        self.warnings = [row.code for row in rows["warning"]]
        self.notes = [row.code for row in rows["note"]]
        self.windows = {int(row.id): row for row in rows["window"]}
        self.names = names
        self.usage = rows["usage"][0] if rows["usage"] else None
        self.asked = rows["asked"]
        self.steps = self.named(None)
        self.phases = {row.name: row for row in rows["phase"]}
        truths_j = defaultdict(float)
        for index, row in self.windows.items():
            truths_j[names[index]] += row.true_j
        for name, phase in self.phases.items():
            phase.true_j = truths_j[name]
        self.all_steps = SimpleNamespace(
            energy_j=self.total.step_energy_j, error_j=self.total.sum_error_j, true_j=truths_j[None]
        )

    def named(self, name):
        return [row for index, row in self.windows.items() if self.names[index] == name]


def miss_j(result):
    return abs(result.energy_j - result.true_j)


def miss(result):
    return miss_j(result) / result.true_j


def plain_j(run, name):
    """What the curve alone gives the windows of a name."""
    return sum(window.plain_j for window in run.named(name))


def mean(values):
    values = list(values)
    return sum(values) / len(values)


def coverage(results):
    return mean(miss_j(result) <= result.error_j for result in results)


def mean_bound(results):
    return mean(result.error_j / result.true_j for result in results)


def misplaced(phases):
    """The share of the energy that went to the wrong phase: a joule moved is counted once."""
    return sum(map(miss_j, phases)) / 2 / sum(phase.true_j for phase in phases)
