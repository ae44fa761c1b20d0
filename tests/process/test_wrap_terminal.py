"""wrap under a terminal. Ctrl-C and Ctrl-Z are tested together with run's."""

import shlex
import shutil
import subprocess
import termios

import pytest
from cli_harness import SUFFIX, Tmux, python, wait_until

pytestmark = pytest.mark.darwin_too

SHOW_TERMINALS = python(
    "import os\nfor fd in 1, 2: os.write(fd, b'fd%d tty=%d\\n' % (fd, os.isatty(fd)))"
)


@pytest.mark.parametrize("piped", ["stdout", "stderr"])
def test_only_a_terminal_is_shown_as_one(cli, piped):
    command = [cli.binary, "wrap", "-q", *SHOW_TERMINALS]
    job, terminal = cli.in_terminal(command, **{piped: subprocess.PIPE})
    piped_fd, terminal_fd = (1, 2) if piped == "stdout" else (2, 1)
    assert (job.out or job.err).rest() == b"fd%d tty=0\n" % piped_fd
    assert terminal.rest() == b"fd%d tty=1\r\n" % terminal_fd


def test_pty_option_keeps_streams_apart_and_bytes_unchanged(cli):
    result = cli.run("wrap", "-q", "--pty", *SHOW_TERMINALS)
    assert (result.stdout, result.stderr) == (b"fd1 tty=1\n", b"fd2 tty=1\n")
    result = cli.run("wrap", "-q", "--pty", "sh", "-c", "cat; stty size <&1", input=b"in\r\n")
    assert result.stdout == b"in\r\n24 80\n"


def test_terminal_shows_the_same_bytes_as_without_wrap(cli):
    command = ["printf", r"a\nb\r\nc\rd\t\033[31me\033[0m\n\377"]
    alone = cli.in_terminal(command)[1].rest()
    assert cli.in_terminal([cli.binary, "wrap", "-q", *command])[1].rest() == alone


def test_prompt_typing_and_end_of_input(cli):
    script = "printf 'Name? '; read name; echo hello $name; cat; echo bye"
    _, terminal = cli.in_terminal([cli.binary, "wrap", "-q", "sh", "-c", script])
    terminal.expect(rb"Name\? ")
    terminal.type(b"Ada\n")
    terminal.expect(rb"hello Ada\r\n")
    terminal.type(b"\x04")
    assert terminal.rest() == b"Name? Ada\r\nhello Ada\r\nbye\r\n"


def test_window_size_and_its_changes(cli):
    source = """
import os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGWINCH])
while True:
    print("size", *os.get_terminal_size(1))
    signal.sigwait([signal.SIGWINCH])
"""
    _, terminal = cli.in_terminal([cli.binary, "wrap", *python(source)])
    terminal.expect(rb"size 80 24")
    terminal.resize(50, 132)
    assert terminal.expect(rb"size 132 50")


def test_modes_set_through_stdout_reach_the_terminal(cli):
    script = "stty -echo <&1; echo off; read a; stty echo <&1; echo on; read a"
    _, terminal = cli.in_terminal([cli.binary, "wrap", "sh", "-c", script])
    terminal.expect(rb"off\r\n")
    assert not termios.tcgetattr(terminal.fd)[3] & termios.ECHO
    terminal.type(b"\n")
    terminal.expect(rb"on\r\n")
    assert termios.tcgetattr(terminal.fd)[3] & termios.ECHO


def test_c_stdio_is_not_buffered_under_pty(cli):
    job = cli.start("wrap", "--pty", "sed", "s/a/b/")
    job.stdin.write(b"a\n")
    assert job.out.expect(rb".*\n")[0] == b"b\n"


def test_summary_starts_on_a_line_of_its_own(cli, simulate):
    simulate()
    _, terminal = cli.in_terminal([cli.binary, "wrap", "printf", "unfinished"])
    assert terminal.rest().startswith(b"unfinished\r\njoules: ")


COLOURED_LOOP = r"""
import itertools, sys, time
try:
    for step in itertools.count(1):
        for done in range(1, 4):
            time.sleep(0.04)
            print("\rloading [" + "#" * done + " " * (3 - done) + "]", end="", file=sys.stderr)
        print(f"\n\x1b[32mstep {step}\x1b[0m loss=1.5" if sys.stdout.isatty() else "no terminal")
except KeyboardInterrupt:
    time.sleep(0.2)
    print("\ninterrupted once")
    sys.exit(9)
"""


@pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")
def test_colours_bars_and_ctrl_c_in_tmux(cli, simulate, tmp_path):
    simulate("datacenter:idle_w=400")

    def screen():
        return tmux.screen("-e", "-S", "-")

    command = shlex.join([cli.binary, "wrap", *python(COLOURED_LOOP)])
    script = f"trap : INT; {command}; echo status=$?; read a"
    tmux = Tmux(cli, script, 200, 50)
    wait_until(lambda: len(SUFFIX.findall(screen())) >= 2)
    tmux("send-keys", "C-c")
    wait_until(lambda: b"status=" in screen())

    lines = screen().splitlines()
    annotated = next(index for index, line in enumerate(lines) if SUFFIX.search(line))
    assert lines[annotated].startswith(b"\x1b[32mstep ")
    assert lines[annotated - 1] == b"loading [###]"
    assert b"interrupted once" in lines
    assert lines[lines.index(b"status=9") - 1].startswith(b"joules_energy total:")
