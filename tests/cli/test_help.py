"""Help, suggestions, man pages and completion in the real shells."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest
from cli_harness import Tmux


def commands(cli):
    listing = cli.run("--help").stdout.decode().split("Commands:\n")[1].split("\n\n")[0]
    return [line.split()[0] for line in listing.splitlines()]


def flags(help_text):
    return re.findall(r"^  (?:-\w, |    )(--[\w-]+)", help_text, re.MULTILINE)


@pytest.mark.parametrize(
    ("arguments", "suggestion"),
    [
        ("rnu true", "'joules run'"),
        ("Monitor", "'joules monitor'"),
        ("doc", "'joules doctor'"),
        ("help wrpa", "'joules wrap'"),
        ("run --ouptut=x true", "--output"),
        ("run --run_id x true", "--run-id"),
        ("wrap --step-patern x true", "--step-pattern"),
        ("run -output x true", "--output"),
        ("run -q -label=a=b true", "--label"),
        ("bench --json true", "--export-json"),
        ("python train.py", None),
        ("run --frobnicate true", None),
    ],
)
def test_a_slip_gets_a_suggestion(cli, arguments, suggestion):
    done = cli.run(*arguments.split())
    assert done.returncode == 2
    assert re.findall(r"did you mean (.*)\?", done.stderr.decode()) == [suggestion] * bool(
        suggestion
    )


def test_each_command_has_examples_that_use_its_own_flags(cli):
    for command in commands(cli):
        text = cli.run(command, "--help").stdout.decode()
        examples = re.findall(rf"joules {command}\b(.*)", text.partition("\nExamples:\n")[2])
        assert examples, command
        for example in examples:
            ours = re.split(r" (?:--|python|torchrun) ", example)[0].rstrip(")")
            used = [word.split("=")[0] for word in shlex.split(ours) if word.startswith("--")]
            assert set(used) <= set(flags(text)), example


def test_man_pages_are_valid_and_list_every_flag(cli):
    assert cli.run("manual", "man/man1").returncode == 0
    pages = cli.directory / "man" / "man1"
    check = subprocess.run(["mandoc", "-Tlint", "-Werror", *pages.iterdir()], capture_output=True)
    assert check.returncode == 0, check.stdout

    def shown(name):
        text = subprocess.check_output(["mandoc", "-Tascii", pages / f"{name}.1"], text=True)
        return re.sub(r".\x08", "", text)

    overview = shown("joules")
    for command in commands(cli):
        assert f"joules-{command}(1)" in overview
        wanted = flags(cli.run(command, "--help").stdout.decode())
        assert "--help" in wanted and set(wanted) <= set(shown(f"joules-{command}").split())


SHELLS = {
    "bash": ("bash --norc", "source <(joules completion bash)"),
    "zsh": ("zsh -f", "autoload compinit; compinit -Du; source <(joules completion zsh)"),
    "fish": ("fish --no-config", "joules completion fish | source"),
}


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes(cli, shell):
    start, load = SHELLS[shell]
    (cli.directory / "yesterday.jsonl").touch()
    cli.env.update(PATH=f"{Path(cli.binary).parent}:{cli.env['PATH']}", HOME=str(cli.directory))
    terminal = Tmux(cli, start, 150, 20)
    terminal("send-keys", f"{load}; echo read''y", "Enter")
    terminal.expect("^ready")
    for typed, completed in [
        ("joules moni", "joules monitor"),
        ("joules wrap --step-p", "joules wrap --step-pattern"),
        ("joules run --label a=b --source buf", "joules run --label a=b --source buffer"),
        ("joules run -o yest", "joules run -o yesterday.jsonl"),
        ("joules steps yest", "joules steps yesterday.jsonl"),
        ("joules run --quiet cat yest", "joules run --quiet cat yesterday.jsonl"),
    ]:
        terminal("send-keys", "C-u", typed, "Tab")
        terminal.expect(re.escape(completed))


def test_a_command_quoted_as_for_bench_gets_a_hint(cli):
    done = cli.run("run", "python src/train.py")
    assert done.returncode == 127 and b"leave out the quotes" in done.stderr


def test_an_interval_and_a_count_are_spelled_alike_everywhere(cli, simulate):
    simulate()
    for command in ("monitor", "record"):
        assert cli.run(command, "--interval", "50ms", "--count", "2").returncode == 0
