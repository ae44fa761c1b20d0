"""Drives the joules binary as a user would. Every wait is on a condition, with a long deadline."""

import contextlib
import fcntl
import json
import os
import re
import select
import signal
import subprocess
import sys
import termios
import time
from pathlib import Path
from struct import pack

from paths import WORKLOADS

PATIENCE_S = 30
SUMMARY = re.compile(
    rb"joules_energy total:[\d.]+J \([\d.]+Wh\) duration:[\d.]+s avg_power:[\d.]+W "
    rb"peak_power:[\d.]+W samples:\d+( [a-z0-9_]+:\S+)*"
)
SUFFIX = re.compile(rb" energy:(\d+\.\d)J/step avg_power:(\d+)W peak_power:(\d+)W")


def python(source):
    return [sys.executable, "-S", "-c", source]


LOGGING = """
import fcntl, os, sys, termios, time
for line in sys.argv[2:]:
    os.write(1, os.fsencode(line) + b"\\n")
    while any(fcntl.ioctl(1, termios.FIONREAD, bytes(4))):
        time.sleep(0.001)
    time.sleep(float(sys.argv[1]))
"""


def logging(*lines, pause_s=0.05):
    """Prints each line and pauses once it has been read, so that no two are read together."""
    return [*python(LOGGING), str(pause_s), *lines]


def workload(name, *arguments):
    return [sys.executable, str(WORKLOADS / name), *map(str, arguments)]


def wait_until(condition):
    deadline_s = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        assert time.monotonic() < deadline_s, "the condition never held"
        time.sleep(0.005)
    return result


def fields(stderr):
    """The key:value fields of the summary, which must be the last line."""
    words = stderr.decode().splitlines()[-1].split(" ")
    assert words[0] == "joules_energy", stderr
    return dict(word.split(":", 1) for word in words if ":" in word)


def number(field):
    return float(field.rstrip("JWs"))


def warnings(stderr):
    return [line for line in stderr.splitlines() if line.startswith(b"joules: warning:")]


def rows(path, kind=None):
    """The record's finished rows so far."""
    lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
    return [row for row in map(json.loads, lines) if kind in (None, row["type"])]


def log_until_measured(job, log, record):
    """Nothing shows that --follow has read a first marker, so steps come until one is measured."""
    step = 1000
    while not rows(record, "step"):
        assert step < 1500
        step += 1
        with open(log, "a") as file:
            file.write(f"step {step} loss 1.5\n")
        time.sleep(0.05)
    job.err.expect(rb"step %d energy" % step)
    return step


def check_steps(sim, record, ends_path):
    """
    Each step must be within 2% of the truth, and end at the line that the workload printed.

    The scheduler can hold up any line, so energy is judged between the record's own edges, and
    promptness by the best edge. Returns the mean error between the times that the workload noted.
    """
    ends_ns = dict(map(int, line.split()) for line in ends_path.read_text().splitlines())
    zero_ns = rows(record, "session_start")[0]["analysis"]["start_ns"]
    delays_s, errors = [], []
    for row in rows(record, "step"):
        if row["step"] - 1 not in ends_ns:
            continue
        start_ns = zero_ns + round(row["start_s"] * 1e9)
        end_ns = start_ns + round(row["duration_s"] * 1e9)
        true_j = sim.true_energy_j(start_ns, end_ns)
        assert abs(row["energy_j"] / true_j - 1) <= 0.02, (row, true_j)
        noted_ns = ends_ns[row["step"] - 1], ends_ns[row["step"]]
        delays_s += [(start_ns - noted_ns[0]) / 1e9, (end_ns - noted_ns[1]) / 1e9]
        errors.append(abs(row["energy_j"] / sim.true_energy_j(*noted_ns) - 1))
    assert 0 <= min(delays_s) <= 0.007, delays_s  # 2% of a step.
    return sum(errors) / len(errors)


def make_zone(sysfs, zone, name):
    """A RAPL zone at 100 J. Returns its counter."""
    directory = sysfs / "class" / "powercap" / zone
    directory.mkdir(parents=True)
    (directory / "name").write_text(f"{name}\n")
    (directory / "max_energy_range_uj").write_text("262143328850\n")
    (directory / "energy_uj").write_text("100000000\n")
    return directory / "energy_uj"


def peak_memory_kib(pid):
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def growth_limit_kib(binary):
    """Room for wrap's queues, of which ThreadSanitizer keeps a shadow several times as large."""
    return (24 if b"__tsan_init" in Path(binary).read_bytes() else 5) << 10


def process_state(pid):
    """The letter that ps shows, or None once the process has gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0]
    except (FileNotFoundError, ProcessLookupError):
        return None


def has_ended(pid):
    return process_state(pid) in (None, "Z")


def children(pid):
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            if int(stat.read_text().rsplit(")", 1)[1].split()[1]) == pid:
                found.append(int(stat.parent.name))
    return found


class Reader:
    """Collects what arrives on a descriptor."""

    def __init__(self, fd):
        self.fd = fd
        self.seen = b""
        self.position = 0

    def _read(self):
        assert select.select([self.fd], [], [], PATIENCE_S)[0], f"silence after {self.seen!r}"
        try:
            data = os.read(self.fd, 1 << 20)
        except OSError:  # How a terminal ends.
            data = b""
        self.seen += data
        return data

    def expect(self, pattern):
        while not (match := re.compile(pattern).search(self.seen, self.position)):
            assert self._read(), f"no {pattern!r} in {self.seen!r}"
        self.position = match.end()
        return match

    def rest(self):
        while self._read():
            pass
        return self.seen


class Terminal(Reader):
    def __init__(self, rows=24, columns=80):
        master, self.slave = os.openpty()
        super().__init__(master)
        self.resize(rows, columns)

    def resize(self, rows, columns):
        fcntl.ioctl(self.fd, termios.TIOCSWINSZ, pack("4H", rows, columns, 0, 0))

    def type(self, keys):
        os.write(self.fd, keys)


class Tmux:
    """A real terminal emulator with a server of its own, running a shell script."""

    def __init__(self, cli, script, columns, lines):
        self.cli = cli
        self("new-session", "-d", "-x", str(columns), "-y", str(lines), "sh", "-c", script)
        cli.cleanup.callback(self, "kill-server")

    def __call__(self, *arguments):
        command = ["tmux", "-u", "-S", "socket", "-f", "/dev/null", *arguments]
        settings = {"env": self.cli.env, "cwd": self.cli.directory, "timeout": PATIENCE_S}
        return subprocess.check_output(command, **settings)

    def screen(self, *options):
        time.sleep(0.05)
        return self("capture-pane", "-p", *options)

    def expect(self, pattern, *options):
        """The screen's text, once it matches."""
        deadline_s = time.monotonic() + PATIENCE_S
        while not re.search(pattern, text := self.screen(*options).decode(), re.MULTILINE):
            assert time.monotonic() < deadline_s, f"no {pattern!r} in\n{text}"
        return text


class Cli:
    """Starts processes in sessions of their own, and ends whatever is left of them."""

    def __init__(self, binary, env, directory):
        self.binary, self.env, self.directory = binary, env, directory
        self.cleanup = contextlib.ExitStack()

    def spawn(self, command, setup=None, **settings):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        defaults = {**pipes, "bufsize": 0, "env": self.env, "cwd": self.directory}
        process = subprocess.Popen(
            [os.fspath(word) for word in command],
            preexec_fn=setup,
            **{"start_new_session": True, **defaults, **settings},
        )
        self.cleanup.enter_context(process)
        self.cleanup.callback(self._end_group, process.pid)
        # Popen returns part of the way through exec, before the process has its arguments.
        arguments = Path(f"/proc/{process.pid}/cmdline")
        wait_until(lambda: has_ended(process.pid) or arguments.read_bytes())
        process.out = process.stdout and Reader(process.stdout.fileno())
        process.err = process.stderr and Reader(process.stderr.fileno())
        return process

    @staticmethod
    def _end_group(pid):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(pid, signal.SIGKILL)

    def start(self, *arguments, **settings):
        return self.spawn([self.binary, *arguments], **settings)

    def run(self, *arguments, input=None, timeout=PATIENCE_S, **settings):
        process = self.start(*arguments, **settings)
        stdout, stderr = process.communicate(input, timeout)
        return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)

    def in_terminal(self, command, **settings):
        """Returns the process and its controlling terminal."""
        terminal = Terminal()
        self.cleanup.callback(lambda: terminal.fd is None or os.close(terminal.fd))
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal.slave)
        process = self.spawn(
            command, lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0), **{**streams, **settings}
        )
        os.close(terminal.slave)
        return process, terminal

    def shell(self):
        """An interactive shell with job control, at its prompt."""
        env = {**self.env, "PS1": "prompt> ", "TERM": "dumb", "HISTFILE": "", "J": self.binary}
        _, terminal = self.in_terminal(["bash", "--norc", "--noprofile", "-i"], env=env)
        terminal.expect(rb"prompt> ")
        return terminal
