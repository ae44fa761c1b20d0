"""Runs the examples of these pages on the simulated driver, and writes their output under them.

    .venv/bin/python tests/docs/refresh.py README.md docs/guides/*.md

It fills each `console` block, and each `output` block that follows a `python` block. Python that
writes a record for the commands to read is run first.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path[:0] = [str(HERE.parent / "support"), str(HERE.parent / "doubles")]

from nvsim import Sim  # noqa: E402
from paths import BUILD, DOUBLES, ROOT  # noqa: E402

CONSOLE = re.compile(r"^```console\n(.*?)^```", re.MULTILINE | re.DOTALL)
PROGRAM = re.compile(r"(```python\n([^`]*)```\n\n```output\n)[^`]*")
WRITER = re.compile(r'```python\n([^`]*output="([\w.]+)"[^`]*)```\n(?!\n```output)')
# A terminal erases these lines, so a reader does not see them in the end.
PROGRESS = re.compile(r"^joules: \d+/\d+ runs.*\n", re.MULTILINE)

# Four ranks of job 4711 on this node. Nothing needs root on the simulated boards.
SHELL_FUNCTIONS = """
sudo() { "$@"; }
srun() {
    export SLURM_JOB_ID=4711 SLURM_STEP_ID=0 SLURM_NTASKS=4 SLURM_NNODES=1 SLURM_NODEID=0
    for rank in 0 1 2 3; do SLURM_PROCID=$rank SLURM_LOCALID=$rank "$@" & done
    wait
}
"""


def refresh(page, desk):
    text = page.read_text()
    sim = Sim(f"datacenter:root=1*{4 if '$ srun' in text else 1}", desk / "state")
    shutil.copy(HERE / "workload.py", desk / "train.py")
    (desk / "matcha").symlink_to(BUILD / "bin" / "joules")
    (desk / "sys").mkdir()
    tools = [BUILD / "bin", desk, Path(sys.executable).parent, os.environ["PATH"]]
    env = {
        **sim.env,
        "LANG": "C.UTF-8",
        "PATH": os.pathsep.join(map(str, tools)),
        "PYTHONPATH": os.pathsep.join(map(str, [BUILD / "python", ROOT / "compat", DOUBLES, HERE])),
        "JOULES_SYSFS_ROOT": str(desk / "sys"),
    }

    def output(command, **streams):
        time.sleep(1)  # Otherwise bench finds the GPU still busy with the example before.
        return subprocess.check_output(command, env=env, cwd=desk, text=True, **streams)

    def console(block):
        shown = ""
        for line in re.findall(r"^\$ (.*)", block[1], re.MULTILINE):
            command = ["bash", "-c", SHELL_FUNCTIONS + line]
            shown += f"$ {line}\n" + PROGRESS.sub("", output(command, stderr=subprocess.STDOUT))
        return f"```console\n{shown.replace(f'{Path(sys.executable).parent}/', '')}```"

    def program(block):
        code = f"import joules\nfrom workload import *\n{block[2]}"
        return block[1] + output([sys.executable, "-c", code])

    commands = "".join(CONSOLE.findall(text))
    writers = [code for code, record in WRITER.findall(text) if record in commands]
    if writers:
        (desk / "fit.py").write_text("\n".join(["import joules\nfrom workload import *", *writers]))
        output(["python", "fit.py"])
    page.write_text(PROGRAM.sub(program, CONSOLE.sub(console, text)))


if __name__ == "__main__":
    for name in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as directory:
            refresh(Path(name), Path(directory))
