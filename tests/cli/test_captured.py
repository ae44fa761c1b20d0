"""Each command's whole output, held against a copy in captured/.

After a change that is meant, run these with JOULES_RECAPTURE=1 and read the diff.
"""

import os
import re
import shutil
from pathlib import Path

import cli_harness
import pytest
from made_records import Session, Span, even_steps, gpu, zone
from paths import BUILD, ROOT, SAMPLES

CAPTURED = Path(__file__).parent / "captured"
COMMANDS = "run wrap steps monitor record serve proxy bench report diff doctor completion manual"

ON_FIXED_INPUT = {
    "help": " && ".join(f"joules {word} --help" for word in ["", *COMMANDS.split()]),
    "help-matcha": "for word in run wrap monitor diff; do matcha $word --help; done",
    "help-timemory": "timemory-nvml --help",
    "steps": "joules steps nanogpt.log",
    "report-format-1": "joules report format-1.jsonl",
    "report-format-1-json": "joules report --json format-1.jsonl",
    "report-reanalysed": "joules report --reanalyse readings.jsonl",
    "report-killed-rank": "joules report -v job.jsonl",
    "report-training": "joules report --region DE --price-kwh 0.30EUR before.jsonl",
    "report-nodes": "joules report nodes",
    "report-nodes-json": "joules report --json nodes",
    "report-steps-csv": "joules report --csv steps before.jsonl",
    "report-samples-csv": "joules report --csv samples before.jsonl",
    "report-page": "joules report --region DE --html out before.jsonl && cat out",
    "report-nodes-page": "joules report --html out nodes && cat out",
    "report-trace": "joules report --trace out before.jsonl && cat out",
    "diff": "joules diff before.jsonl after.jsonl",
    "diff-json": "joules diff --json before.jsonl after.jsonl",
    "diff-markdown": "joules diff --markdown before.jsonl after.jsonl",
    "diff-regression": "joules diff --fail-above 2% after.jsonl before.jsonl; echo status $?",
    "matcha-diff": "matcha diff before.jsonl after.jsonl",
    "probe": "env -i NVSIM_BOARDS=datacenter JOULES_SYSFS_ROOT=. "
    f"{BUILD}/tests/probe/virtual_probe 4 started | sed '/^#/,$d'",
}

# These follow the real clock, so only the words and their order are held.
LIVE = {
    "run": "joules run -v --region DE sleep 0.3",
    "monitor": "joules monitor -n 1 -w 200ms",
    "monitor-json": "joules monitor -n 1 -w 200ms --json",
    "doctor": "joules doctor",
    "doctor-json": "joules doctor --json",
    "matcha-run": "matcha run sleep 0.3",
}


def training(watts, step_s):
    spans = even_steps(6, step_s, 1, units=64, unit="token", train_metrics={"loss": 2.5})
    spans += [Span("load <data>", 0, 1), Span("eval, final", 1 + 6 * step_s, 5)]
    devices = [
        gpu(0, [(-1, 80), (1, watts), (4, 300)], telemetry=True, throttled=(2, 3)),
        zone("package-0", 95),
    ]
    return Session(devices, 0, 5, spans)


@pytest.fixture
def shell(cli, simulate):
    simulate("datacenter")
    for name in ("format-1.jsonl", "job.jsonl", "readings.jsonl"):
        shutil.copy(SAMPLES / name, cli.directory)
    shutil.copy(ROOT / "tests" / "steps" / "logs" / "nanogpt.log", cli.directory)
    training(600, 0.5).save(cli.directory / "before.jsonl")
    training(560, 0.45).save(cli.directory / "after.jsonl")
    for rank, watts in enumerate((500, 510, 505, 320)):
        session = Session([gpu(rank, watts)], 0, 3, even_steps(3, 1), host=f"n{rank}", rank=rank)
        session.save(cli.directory / "nodes" / f"{rank}.jsonl")
    cli.env["PATH"] = f"{BUILD}/bin:{BUILD}/compat-bin:{cli.env['PATH']}"

    def run(script):
        process = cli.spawn(["sh", "-c", f"({script}) 2>&1"])
        output = process.communicate(timeout=cli_harness.PATIENCE_S)[0].decode()
        assert process.returncode == 0, output
        return output.replace(str(cli.directory), ".")

    return run


def check(name, output):
    path = CAPTURED / f"{name}.txt"
    if os.environ.get("JOULES_RECAPTURE"):
        path.write_text(output)
    assert output == path.read_text()


@pytest.mark.parametrize("name", ON_FIXED_INPUT)
def test_output_on_fixed_input(shell, name):
    output = shell(ON_FIXED_INPUT[name])
    check(name, re.sub(r"<(style|script)>.*?</\1>", r"<\1/>", output, flags=re.DOTALL))


@pytest.mark.parametrize("name", LIVE)
def test_words_of_live_output(shell, name):
    output = shell(LIVE[name]).replace(f'"{os.uname().nodename}"', '"host"')
    check(name, re.sub(r" +", " ", re.sub(r"\d[\d.]*", "#", output)))
