"""Runs the examples of the README, the manual and --help, on the simulated driver."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import cli_harness
import pytest
from paths import BUILD, ROOT
from sdk_child import python

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def blocks(page, *languages):
    return [text for language, text in FENCE.findall(page.read_text()) if language in languages]


def pages_with(language):
    return [pytest.param(page, id=page.name) for page in PAGES if blocks(page, language)]


@pytest.fixture
def desk(cli, simulate):
    """A directory with the files that the examples speak of, on boards that allow controls."""
    simulate("datacenter:root=1*2", free_calls=True)
    tools = [Path(cli.binary).parent, Path(sys.executable).parent, cli.env["PATH"]]
    cli.env.update(PATH=":".join(map(str, tools)), HOME=str(cli.directory))
    script = "import time\nfor n in range(4):\n    print('step', n, flush=True); time.sleep(0.06)"
    for name in ("train.py", "infer.py"):
        (cli.directory / name).write_text(script)
    (cli.directory / "launch.sh").write_text("#!/bin/sh\npython train.py >> train.log\n")
    (cli.directory / "launch.sh").chmod(0o755)
    (cli.directory / "train.log").write_text("generation 1 update 1\ngeneration 2 update 2\n")
    (cli.directory / "tests").symlink_to(ROOT / "tests")
    for name in (
        ".config/fish/completions",
        "var/lib/prometheus/node-exporter",
        "run/joules",
        "examples",
    ):
        (cli.directory / name).mkdir(parents=True)
    # The real one needs a GPU.
    (cli.directory / "examples" / "square_wave.py").write_text("import time; time.sleep(60)")
    assert cli.run("wrap", "-o", "job-123/a.jsonl", "python", "train.py").returncode == 0
    for name in ("run", "old", "new", "before", "after", "main", "branch"):
        shutil.copy(cli.directory / "job-123" / "a.jsonl", cli.directory / f"{name}.jsonl")
    return cli


# ---- Commands ----

# These go on until they are told to end, or for minutes.
LASTING = re.compile(
    r"joules (monitor|serve|bench|doctor --probe|record(?!.* -- )|wrap --follow \S+\s*(#|$))"
)


def run_lines(desk, lines):
    assert lines
    for line in lines:
        # What would reach outside the directory is kept in it, and within the test's own rights.
        line = re.sub(r"^(sudo|srun) ", "", line)
        line = re.sub(r" /(var|run)/", r" \1/", line)
        line = line.replace("--group joules", f"--group {os.getgid()}")
        line = re.sub(r"--prometheus :\d+", "--prometheus :0", line)
        job = desk.spawn(["bash", "-c", f"exec {line}" if line.startswith("joules") else line])
        allowed = {0}
        if LASTING.match(line):
            time.sleep(1.5)
            job.terminate()
            allowed |= {-signal.SIGTERM, 128 + signal.SIGTERM}
        _, stderr = job.communicate(timeout=120)
        assert job.returncode in allowed, (line, stderr)


def commands_in(text):
    return re.findall(r"^(?:\$ |  )?((?:sudo |srun |source <\()?joules \w.*)", text, re.MULTILINE)


def commands_of(page):
    shown = re.findall(r"^\$ .*", "".join(blocks(page, "console", "")), re.MULTILINE)
    return commands_in("\n".join([*blocks(page, "sh"), *shown]))


@pytest.mark.parametrize("page", [p for p in PAGES if commands_of(p)], ids=lambda p: p.name)
def test_commands(desk, page):
    run_lines(desk, commands_of(page))


def test_the_examples_in_help(desk):
    listing = desk.run("--help").stdout.decode()
    names = re.findall(r"^  (\w+)  ", listing, re.MULTILINE)
    assert {"run", "manual"} <= set(names)
    for text in [listing, *(desk.run(name, "--help").stdout.decode() for name in names)]:
        run_lines(desk, commands_in(text.partition("\nExamples:\n")[2]))


# ---- Programs ----

PYTHON_NAMES = """
import functools, time, types, duckdb, pandas, joules
batch = types.SimpleNamespace(tokens=512)
loader, loss = [batch] * 3, 0.5
def train(): time.sleep(0.1)
def model(batch): time.sleep(0.02)
def fast_step(): time.sleep(0.01)
def generate(): return ["a", "b"]
for name in ("measure", "compare"):  # Their defaults take minutes.
    brief = functools.partial(getattr(joules.profile, name), duration_s=0.2, warmup_s=0, trials=5)
    setattr(joules.profile, name, brief)
"""

C_PROGRAM = """
#include <joules.h>
#include <stdio.h>
#include <unistd.h>
#define solve() usleep(100000)
#define train() usleep(100000)
int main(void) {{ {} }}
"""


@pytest.mark.parametrize("page", [p for p in pages_with("python") if p.id != "callbacks.md"])
def test_python(desk, page):
    # A meter that an example has closed is opened again for the next.
    code = "\nmeter = joules.Meter()\n".join([PYTHON_NAMES, *blocks(page, "python")])
    done = python(code, env=desk.env, cwd=desk.directory)
    assert done.returncode == 0, done.stderr
    assert "None" not in done.stdout


@pytest.mark.parametrize("page", pages_with("c"))
def test_c(desk, page):
    for block in blocks(page, "c"):
        (desk.directory / "example.c").write_text(C_PROGRAM.format(block))
        flags = f"-Wall -Werror -I{ROOT}/include {BUILD}/src/libjoules.a -lpthread -ldl -lm"
        subprocess.run(["cc", "example.c", *shlex.split(flags)], cwd=desk.directory, check=True)
        job = desk.spawn(["./a.out"])
        stdout, stderr = job.communicate(timeout=60)
        assert (job.returncode, stderr) == (0, b"") and b"nan" not in stdout


@pytest.mark.frameworks
def test_callbacks(desk):
    under_trainer, under_lightning = blocks(ROOT / "docs/reference/callbacks.md", "python")
    desk.env["PYTHONPATH"] += f":{cli_harness.WORKLOADS}"
    for names, example in [
        ("Trainer, model, args = for_trainer()", under_trainer),
        ("Trainer, model = for_lightning()", under_lightning),
    ]:
        code = f"from documented_models import *\n{names}\n{example}"
        done = python(code, env=desk.env, cwd=desk.directory)
        assert done.returncode == 0 and "JoulesWarning" not in done.stderr, done.stderr


# ---- Links ----


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_the_files_that_set_up_needs_exist(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", FENCE.sub("", page.read_text())):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists() and (not anchor or anchor in anchors(target)), link
    for name in re.findall(r"\bpackaging/[\w./-]*\w", page.read_text()):
        assert (ROOT / name).exists(), name


def test_each_layer_includes_only_those_above_it():
    text = (ROOT / "docs" / "architecture.md").read_text()
    layers = re.findall(r"^\| `src/(\w+)` \|", text, re.MULTILINE)
    assert set(layers) == {path.name for path in (ROOT / "src").iterdir() if path.is_dir()}
    for depth, layer in enumerate(layers):
        for path in (ROOT / "src" / layer).rglob("*.[ch]"):
            used = re.findall(r'#include "(\w+)/', path.read_text())
            assert set(used) <= set(layers[: depth + 1]), path
