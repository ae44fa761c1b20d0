"""`python -m joules`."""

import signal
import subprocess
import sys


def test_it_is_the_command(env, joules_bin):
    def run(*arguments):
        command = [sys.executable, "-m", "joules", *arguments]
        return subprocess.run(command, env=env, capture_output=True, timeout=30)

    assert run("--version").stdout == subprocess.check_output([joules_bin, "--version"])
    assert run("run", "sh", "-c", "kill -PIPE $$").returncode == 128 + signal.SIGPIPE
    assert run("run", "sh", "-c", "readlink /proc/$PPID/exe").stdout.decode() == f"{joules_bin}\n"
