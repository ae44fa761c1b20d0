"""`joules steps` as a command. tests/steps covers what the scanner finds."""

import random
import re
import resource
from pathlib import Path

import pytest
from cli_harness import PATIENCE_S

LOG = b"max_steps=30\nstep 10 loss 2.5\nsaving\nstep 20 loss 2.4\nstep 30 loss 2.3"


@pytest.mark.parametrize("arguments", [["train.log"], ["-"], []])
def test_prints_one_number_a_line(cli, tmp_path, arguments):
    (tmp_path / "train.log").write_bytes(LOG)
    result = cli.run("steps", *arguments, input=b"" if "train.log" in arguments else LOG)
    assert (result.returncode, result.stdout, result.stderr) == (0, b"10\n20\n30\n", b"")


def test_explain_shows_gaps_and_lines(cli, tmp_path):
    (tmp_path / "train.log").write_bytes(LOG)
    lines = cli.run("steps", "train.log", "--explain").stdout.decode().splitlines()
    assert [line.split(maxsplit=3) for line in lines] == [
        ["step", "gap", "in", "text"],
        ["10", "start", "line", "step 10 loss 2.5"],
        ["20", "10", "line", "step 20 loss 2.4"],
        ["30", "10", "line", "step 30 loss 2.3"],
    ]


def test_explain_keeps_a_log_from_driving_the_terminal(cli):
    log = b"".join(b"step %d loss 2.5 \x1b]0;title\x07\xff\xc2\x9b2J\n" % n for n in (1, 2, 3))
    lines = cli.run("steps", "--explain", input=log).stdout.decode().split("\n")
    assert all(line.isprintable() for line in lines)
    assert lines[1].endswith(r"\xff\xc2\x9b2J")


def test_pattern(cli):
    result = cli.run("steps", "--step-pattern", r"loss 2\.(\d)", input=b"loss 2.1\nloss 2.2\n")
    assert result.stdout == b"1\n2\n"


def run_capped(cli, *arguments, log=b""):
    """With 64 MiB of data and 2 s of the processor, which other load does not use up."""

    def cap():
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20) if is_sanitized else (2, 2))
        if not is_sanitized:
            resource.setrlimit(resource.RLIMIT_DATA, (64 << 20, 64 << 20))

    is_sanitized = re.search(rb"__[at]san_init", Path(cli.binary).read_bytes())
    return cli.run(*arguments, input=log, setup=cap)


@pytest.mark.parametrize(
    "pattern",
    [
        r"\w.*it=(\d+)",
        r"(?:a*b*)*(?:.*)*it=(\d+)",
        r"a[ab]{200}.*it=(\d+)",
        r"(?:\B\B\B\B.?){4}(?:.?){200} it=(\d+)",
    ],
)
def test_no_pattern_is_slow(cli, pattern):
    noise = "".join(random.Random(1).choices("ab", k=1900))
    log = "".join(f"{noise}\n" if n % 2 else f"{noise} it={n}\n" for n in range(1000)).encode()
    result = run_capped(cli, "steps", "--step-pattern", pattern, log=log)
    assert (result.returncode, result.stdout.split()) == (0, [b"%d" % n for n in range(0, 1000, 2)])


@pytest.mark.parametrize(
    ("pattern", "limit"),
    [
        ("(" * 20000 + "a" + ")" * 20000, b"limit of 4096 bytes"),
        ("(" * 2000 + "a" + ")" * 2000, b"limit of 32"),
        (r"(a*)*\1(\d+)", b"back-references"),
        ("((a{255}){255}){255}", b"limit of 255 characters"),
        ("a{99999999999999999999999}", b"limit of 255 characters"),
        ("(((){999}){999}){999}", b"1024 groups"),
        (r"(\b){17}", b"limit of 16 anchors"),
    ],
    ids=lambda value: str(value[:20]),
)
def test_a_pattern_past_a_limit_is_refused(cli, pattern, limit):
    result = run_capped(cli, "steps", "--step-pattern", pattern)
    assert result.returncode == 2 and limit in result.stderr


def test_patterns_find_what_pythons_do(cli):
    chance = random.Random(7)
    atoms = ["a", "b", " ", ".", r"\d", r"\w", r"\S", "[^a]", "[a-b1]", "(?:a|b )", r"(?:\d )"]

    def some(most):
        repeats = ["", "", "", "*", "+", "?", "{2}", "{0,2}", "{2,}"]
        count = chance.randint(0, most)
        return "".join(chance.choice(atoms) + chance.choice(repeats) for _ in range(count))

    for _ in range(60):
        start, end = chance.choice(["", "^", r"\b"]), chance.choice(["", "$", r"\b"])
        pattern = rf"{start}{some(2)}=(\d+){some(2)}{end}"
        lines = [
            "".join(chance.choices(["a", "b", " ", f"={10 * n + k} "], k=1)[0] for k in range(6))
            for n in range(1, 200)
        ]
        matches = filter(None, (re.search(pattern, line) for line in lines))
        found = [match.string[match.start(1) :].split()[0] for match in matches]
        result = cli.run("steps", "--step-pattern", pattern, input="\n".join(lines).encode())
        assert result.stdout.decode().split() == found, pattern


def test_live_input_is_answered_as_it_comes(cli):
    job = cli.start("steps")
    job.stdin.write(LOG + b"\n")
    job.out.expect(rb"30\n")
    job.stdin.close()
    assert job.wait(PATIENCE_S) == 0


def test_no_steps_is_said_on_stderr(cli):
    result = cli.run("steps", input=b"hello\n")
    assert (result.returncode, result.stdout) == (0, b"")
    assert b"--step-pattern" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["missing.log"], 1, b"missing.log: No such file"),
        (["."], 1, b"Is a directory"),
        (["a.log", "b.log"], 2, b"one log at a time"),
        (["--step-pattern", "("], 2, b"--step-pattern"),
    ],
)
def test_refusals(cli, arguments, status, message):
    result = cli.run("steps", *arguments)
    assert (result.returncode, result.stdout) == (status, b"")
    assert message in result.stderr


def test_does_not_wait_for_a_log_to_be_typed(cli):
    job, terminal = cli.in_terminal([cli.binary, "steps"])
    assert job.wait(PATIENCE_S) == 2
    assert b"no log to read" in terminal.rest()


def test_unwritable_output_is_a_failure(cli):
    with open("/dev/full", "wb") as full:
        result = cli.run("steps", input=LOG, stdout=full)
    assert result.returncode == 1
    assert b"cannot write" in result.stderr
