"""Runs the examples of the README, the manual and --help, on the simulated driver."""

import contextlib
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
from http.client import HTTPConnection
from pathlib import Path

import cli_harness
import pytest
from cli_harness import PATIENCE_S, fields, number, wait_until
from otlp_collector import Collector
from paths import BUILD, DOUBLES, ROOT
from proxy_harness import CHAT, Served, usage
from sdk_child import python
from serve_harness import Endpoint, UnixConnection

HERE = Path(__file__).parent
MANUAL = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
RELEASED = HERE / "released.md"
FENCE = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def framework_of(text):
    found = re.search(r"\bjoules\.(hf|lightning|torch)\b", text)
    return found and found[1]


def blocks(page, *languages, framework=None):
    found = [text for language, text in FENCE.findall(page.read_text()) if language in languages]
    return [text for text in found if framework_of(text) == framework]


def title(page):
    return str(page.relative_to(ROOT))


def pages_with(language):
    return [page for page in [*MANUAL, RELEASED] if blocks(page, language)]


@pytest.fixture
def desk(cli, simulate):
    """A directory with the files that the examples speak of, on boards that allow controls."""
    cli.sim = simulate("datacenter:root=1*2", free_calls=True)
    tools = [Path(cli.binary).parent, cli.directory, Path(sys.executable).parent, cli.env["PATH"]]
    cli.env.update(PATH=":".join(map(str, tools)), HOME=str(cli.directory), BRIEF="1")
    cli.upstream = cli.cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
    cli.upstream.settimeout(PATIENCE_S)
    cli.env["UPSTREAM"] = f"http://127.0.0.1:{cli.upstream.getsockname()[1]}"
    for name in ("train.py", "infer.py", "workload.py"):
        shutil.copy(HERE / "workload.py", cli.directory / name)
    (cli.directory / "launch.sh").write_text("#!/bin/sh\npython train.py >> train.log\n")
    (cli.directory / "launch.sh").chmod(0o755)
    (cli.directory / "train.log").write_text("generation 1 update 1\ngeneration 2 update 2\n")
    for name in ("gpu.csv", "before.csv", "after.csv"):
        shutil.copy(ROOT / "tests/record/smi_logs/two-gpus.csv", cli.directory / name)
    (cli.directory / "tests").symlink_to(ROOT / "tests")
    (cli.directory / "matcha").symlink_to(cli.binary)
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


# ---- Commands that go on until they are told to end, or for minutes ----


def await_readings(desk, kind, count):
    before = desk.sim.calls(0, kind)
    wait_until(lambda: desk.sim.calls(0, kind) >= before + count)


def terminate(job, status):
    assert job.poll() is None, job.err.rest()
    job.terminate()
    assert job.wait(PATIENCE_S) == status, job.err.rest()


def check_measuring(desk, job):
    await_readings(desk, "buffer", 4)
    terminate(job, 0)
    summary = fields(job.err.rest())
    assert number(summary["total"]) > 0 and "complete" not in summary


def check_exporter(desk, job):
    assert Endpoint(job).scrape().values("joules_sensor_up") == [1, 1]
    check_measuring(desk, job)


def check_relay(desk, job):
    job.err.expect(rb"relay at ")
    connection = UnixConnection(desk.directory / "run/joules/relay.sock")
    connection.request("GET", "/discover")
    assert connection.getresponse().status == 200
    connection.close()
    terminate(job, 0)


def check_proxy(desk, job):
    port = int(job.err.expect(rb"proxy at http://127\.0\.0\.1:(\d+)")[1])
    with contextlib.closing(HTTPConnection("127.0.0.1", port, PATIENCE_S)) as client:
        client.request("POST", CHAT, "{}")
        with contextlib.closing(Served(desk.upstream.accept()[0])) as served:
            served.read().reply({"choices": [], "usage": usage(30, 8)})
            assert client.getresponse().read()
    check_measuring(desk, job)
    assert fields(job.err.seen)["output_tokens"] == "8"


def check_probe(desk, job):
    await_readings(desk, "counter", 50)
    terminate(job, 128 + signal.SIGTERM)
    assert b"NVIDIA H100" in job.out.rest()


LASTING = {
    r"serve --prometheus": check_exporter,
    r"serve --socket": check_relay,
    r"proxy": check_proxy,
    r"doctor --probe": check_probe,
    r"serve|monitor(?! --count 2)|record(?!.* -- )|wrap --follow \S+$": check_measuring,
}


# ---- Commands ----


def for_the_desk(line):
    """Keeps an example inside the directory and the test's own rights, and makes it brief."""
    line = re.sub(r"^(sudo|srun) ", "", line)
    line = re.sub(r" /(var|run)/", r" \1/", line)
    line = line.replace("--group joules", f"--group {os.getgid()}")
    line = re.sub(r" --listen \S+", "", line)
    line = re.sub(r"--upstream \S+", "--listen :0 --upstream $UPSTREAM", line)
    line = re.sub(r"--prometheus :\d+", "--prometheus :0", line)
    line = re.sub(r" \| (cat|fold|head|tail)\b.*", "", line)  # These would hide the exit status.
    runs = 5 if "--precision" in line else 2
    return line.replace("joules bench", f"joules bench --runs {runs} --warmup 0 --cooldown 0")


def run_lines(desk, lines):
    assert lines
    for line in map(for_the_desk, lines):
        if "--otlp " in line:
            desk.collector = Collector(desk)
            line = re.sub(r"--otlp \S+", f"--otlp {desk.collector.url}", line)
        if "--pid " in line:
            training = desk.spawn(["sh", "-c", "cat; python train.py >> train.log"])
            desk.sim.add_process(0, training.pid, b"python")
            line = re.sub(r"--pid \d+", f"--pid {training.pid}", line)
        print(line)
        job = desk.spawn(["bash", "-c", f"exec {line}" if line.startswith("joules") else line])
        checks = [check for start, check in LASTING.items() if re.match(f"joules ({start})", line)]
        if "--pid " in line:
            job.err.expect(rb"already running on GPU 0,")
            training.stdin.close()
        if checks:
            checks[0](desk, job)
        else:
            _, stderr = job.communicate(timeout=120)
            assert job.returncode == 0, stderr
        if "--otlp " in line:
            assert sum(desk.collector.pushes[-1].values("hw.energy")) > 0


def commands_in(text):
    lines = re.findall(r"^(?:  )?((?:sudo |srun |source <\()?joules \w.*)", text, re.MULTILINE)
    return [re.sub(r"\s+# .*", "", line) for line in lines]


def commands_of(page):
    """In order: joules' commands in `sh` blocks, and every command in `console` blocks."""
    lines = []
    for language, text in FENCE.findall(page.read_text()):
        if language == "sh":
            lines += commands_in(text)
        elif language == "console":
            lines += re.findall(r"^\$ (.*)", text, re.MULTILINE)
    return lines


def commands_in_help(desk):
    listing = desk.run("--help").stdout.decode()
    names = re.findall(r"^  (\w+)  ", listing, re.MULTILINE)
    assert {"run", "manual"} <= set(names)
    texts = [listing, *(desk.run(name, "--help").stdout.decode() for name in names)]
    examples = [commands_in(text.partition("\nExamples:\n")[2]) for text in texts]
    assert all(examples)
    return list(dict.fromkeys(line for lines in examples for line in lines))


@pytest.mark.parametrize("page", [page for page in MANUAL if commands_of(page)], ids=title)
def test_commands(desk, page):
    if "$ srun" in page.read_text():
        desk.env["SLURM_JOB_ID"] = "4711"
    run_lines(desk, commands_of(page))


@pytest.mark.long
def test_the_examples_in_help(desk):
    run_lines(desk, commands_in_help(desk))


def test_the_released_commands_that_are_no_longer_shown(desk):
    shown = {line for page in MANUAL for line in commands_of(page)} | set(commands_in_help(desk))
    run_lines(desk, [line for line in commands_of(RELEASED) if line not in shown])


# ---- Programs ----

PYTHON_NAMES = """
import joules
from workload import *
def briefly(call):  # The defaults take minutes.
    brief = {"duration_s": 0.1, "warmup_s": 0, "cooldown_s": 0, "idle_s": 0, "trials": 5}
    return lambda *arguments, **settings: call(*arguments, **{**settings, **brief})
joules.profile.measure = briefly(joules.profile.measure)
joules.profile.compare = briefly(joules.profile.compare)
"""

C_PROGRAM = """
#include <joules.h>
#include <stdio.h>
#include <unistd.h>
#define solve() usleep(100000)
#define train() usleep(100000)
int main(void) {{ {} }}
"""


@pytest.mark.parametrize("page", pages_with("python"), ids=title)
def test_python(desk, page):
    names = PYTHON_NAMES + "import duckdb, pandas" * ("pandas." in page.read_text())
    # A meter that an example has closed is opened again for the next.
    code = "\nmeter = joules.Meter()\n".join([names, *blocks(page, "python")])
    done = python(code, env=desk.env, cwd=desk.directory)
    assert done.returncode == 0, done.stderr
    assert "None" not in done.stdout


@pytest.mark.parametrize("page", pages_with("ipython"), ids=title)
def test_notebook_cells(desk, page):
    cells = [PYTHON_NAMES, "%load_ext joules", *blocks(page, "ipython")]
    code = f"""
        from IPython.core.interactiveshell import InteractiveShell
        for cell in {cells!r}:
            InteractiveShell.instance().run_cell(cell).raise_error()
    """
    done = python(code, env=desk.env, cwd=desk.directory)
    assert done.returncode == 0, done.stderr + done.stdout
    assert "energy_j=" in done.stdout and "None" not in done.stdout


@pytest.mark.parametrize("page", pages_with("c"), ids=title)
def test_c(desk, page):
    for block in blocks(page, "c"):
        (desk.directory / "example.c").write_text(C_PROGRAM.format(block))
        flags = f"-Wall -Werror -I{ROOT}/include {BUILD}/src/libjoules.a -lpthread -ldl -lm"
        subprocess.run(["cc", "example.c", *shlex.split(flags)], cwd=desk.directory, check=True)
        job = desk.spawn(["./a.out"])
        stdout, stderr = job.communicate(timeout=60)
        assert (job.returncode, stderr) == (0, b"") and b"nan" not in stdout


@pytest.mark.frameworks
@pytest.mark.parametrize(
    ("framework", "names"),
    [
        ("hf", "Trainer, model, args = for_trainer()"),
        ("lightning", "Trainer, model = for_lightning()"),
        ("torch", "model, loader = for_layers()"),
    ],
)
def test_python_with_a_framework(desk, framework, names):
    examples = [text for page in MANUAL for text in blocks(page, "python", framework=framework)]
    assert examples
    desk.env["PYTHONPATH"] += f":{cli_harness.WORKLOADS}"
    code = f"\n{names}\n".join(["import joules\nfrom documented_models import *", *examples])
    done = python(code, env=desk.env, cwd=desk.directory)
    assert done.returncode == 0 and "JoulesWarning" not in done.stderr, done.stderr
    assert "is off" not in done.stderr


# ---- Links ----


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*MANUAL, ROOT / "CHANGELOG.md", DOUBLES / "README.md"], ids=title)
def test_links_and_the_files_that_set_up_needs_exist(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", FENCE.sub("", page.read_text())):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists() and (not anchor or anchor in anchors(target)), link
    for name in re.findall(r"\bpackaging/[\w./-]*\w", page.read_text()):
        assert (ROOT / name).exists(), name


def test_the_readme_lists_every_page():
    listed = re.findall(r"\]\((docs/[\w/-]+\.md)", MANUAL[0].read_text())
    assert set(listed) == set(map(title, MANUAL[1:]))


def test_the_pages_that_the_sources_name_exist():
    folders = ("bench", "compat", "examples", "include", "packaging", "python", "src")
    for path in (path for folder in folders for path in (ROOT / folder).rglob("*")):
        if path.is_file() and path.suffix != ".pyc":
            for name in re.findall(r"\bdocs/[\w/-]+\.md", path.read_text(errors="replace")):
                assert (ROOT / name).exists(), (path, name)
