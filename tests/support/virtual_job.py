"""Drives tests/meter/virtual_job.c: a job whose time passes only when the test says so."""

import subprocess

from cli_harness import PATIENCE_S, Reader
from live_sysfs import VIRTUAL_ORIGIN_NS
from paths import BUILD
from serve_harness import Page


class VirtualJob:
    """`now_ns`, `true_j` and `driver_calls` are as of the latest call. Options are the meter's."""

    def __init__(self, env, record, boards, **options):
        self.record, self.now_ns = record, VIRTUAL_ORIGIN_NS
        self.shown = b""  # The figures of steps, and messages.
        words = [str(word) for pair in {"output": record, **options}.items() for word in pair]
        self.process = subprocess.Popen(
            [BUILD / "tests" / "meter" / "virtual_job", *words],
            env={**env, "NVSIM_BOARDS": boards},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )
        self._answers = Reader(self.process.stdout.fileno())

    def _ask(self, verb, number=0, text=""):
        self.process.stdin.write(f"{verb} {number} {text}\0".encode())
        *state, answer = self._answers.expect(rb"(\S+) (\S+) (\S+)\n([^\0]*)\0").groups()
        self.now_ns, self.true_j, self.driver_calls = int(state[0]), float(state[1]), int(state[2])
        return answer

    def open(self, lead_s=3):
        self.wait(lead_s)  # The sensors then know of any load that was set before.
        self._ask("open")
        return self

    def wait(self, duration_s):
        self.shown += self._ask("wait", round(duration_s * 1e9))

    def set_power(self, power_w, gpu=-1):
        self._ask("power", gpu, power_w)
        return self

    def fault(self, gpu, name):
        self._ask("fault", gpu, name)

    def print(self, text):
        self.shown += self._ask("print", text=text)

    def scrape(self):
        return Page(self._ask("scrape"))

    def stop(self):
        self.shown += self._ask("stop")

    def close(self):
        try:
            self.process.communicate(timeout=PATIENCE_S)
        finally:
            self.process.kill()
        assert self.process.returncode == 0
