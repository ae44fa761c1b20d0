"""Passwords, tokens and other users' business stay out of whatever joules stores or shows."""

import json
import os
import shlex
import time

import pytest
from cli_harness import rows, wait_until
from rapl import Powercap
from sdk_child import python
from serve_harness import Endpoint

S = "hunter2"
RANDOM = "0f3a9c1e7b5d2468ace013579bdf2468ace01357"
ISSUED = "hf_" + "aBcDeFgHiJkLmNoPqRsTuVwXyZaBcDeFgH"

# Each is a command as a shell reads it, with <> around what must be masked.
SECRETS = [
    f"--hf_token=<{S}> --max_new_tokens=77",
    f"--wandb-api-key <{S}> --lr 3",
    f"env NAME_SECRET=<{S}> OPENAI_KEY=<{S}> PGPASSWORD=<{S}> DB_PASS=<{S}> python x.py",
    f"--apiKey <{S}> -token <-{S}> --key <{S}> logger.api_key=<{S}> +db.password=<{S}>",
    f"--password <'two {S}'> --epochs 3",
    f"--password <123456> SECRET_KEY_BASE=<{S}>",
    f"'--password=<two; {S}>' --epochs 3",
    f"env -e 'PASSWORD=<two {S}>' x",
    f"https://me:<{S}>@host/repo@v1 postgres://me:<a@{S}>@db:5432/x s3://id:<a/{S}>@bucket",
    f"--index-url=https://<{RANDOM}>@host/simple redis://:<{S}>@cache",
    f"'https://host/x?part=1&token=<{S}>&page=2' 'https://host/?sig=<{RANDOM}>'",
    f"curl -H 'Authorization: <Bearer {S}>' -H \"X-API-Key: <{S}>\" -u me:<{S}> host",
    f"curl '--header=Authorization: <Basic {S}>' -H 'Cookie: <a=b; id={S}>' host",
    f"""--config '{{"api_key": <"a {S}">, "lr": 3}}'""",
    f"""python -c "login(token=<'{S}'>); password = <'{S}'>" """,
    f"srun --export=ALL,HF_TOKEN=<{S}> x",
    f"wandb login <{RANDOM}> --comet-key <{RANDOM}> HF_TOKEN_WRITE=<{RANDOM}>",
    f"download <{ISSUED}> --use=<{ISSUED}>",
    f"sh -c 'HF_TOKEN=<{S}> python x.py --password <{S}>; echo done' name",
    f"ssh node 'cd x && train --api-key=<{S}> --lr 3'",
]
HARMLESS = [
    "--max_new_tokens=77 --tokenizer gpt2 --max-tokens 5 --eos_token '</s>' --pad_token_id 0",
    "--token_file ~/.token --password-stdin x --secret-name prod --api-key-env NAME",
    "--text_key text --sort-key loss --keys a,b --monkey 3 --bypass 1 --first-pass 2 --author me",
    "--use_auth_token --lr 3 --use_auth_token True --no-password train.py --token -v",
    "TOKENIZERS_PARALLELISM=false PWD=/home/me HF_TOKEN= python token.py secret.txt",
    "https://host:8080/a@b git@github.com:a/b ssh://git@host/a docker://img:1@sha256:ab",
    "docker run -u 1000:1000 org/auth:latest python -u train.py",
    f"--revision {RANDOM} --run hf_llama3_8b_instruct_finetune_v2 sk-learn-baseline-run",
    "sh -c 'train --token $HF_TOKEN --api-key \"${KEY}\" --lr 3'",
    "--note 'the token is long' 'caf\u00e9' ''",
]


def forms(marked):
    """The command, and what may be seen of it."""
    if marked in HARMLESS:
        return marked, marked
    parts = marked.replace(">", "<").split("<")
    return "".join(parts), "".join("***" if i % 2 else part for i, part in enumerate(parts))


def recorded(cli, *arguments):
    assert cli.run("run", "-o", "r.jsonl", *arguments).returncode == 0
    return rows(cli.directory / "r.jsonl", "session_start")[-1]


@pytest.mark.parametrize("marked", SECRETS + HARMLESS)
def test_arguments_and_lines_lose_their_secrets_and_nothing_else(cli, marked):
    given, masked = forms(marked)
    assert recorded(cli, "true", *shlex.split(given))["cmd"][1:] == shlex.split(masked)
    assert recorded(cli, "true", "-c", f": {given}")["cmd"][2] == f": {masked}"
    assert recorded(cli, "true", *shlex.split(masked))["cmd"][1:] == shlex.split(masked)


def test_the_command_itself_gets_its_secrets(cli):
    assert cli.run("run", "-o", "r", "echo", "--token", S).stdout == f"--token {S}\n".encode()


@pytest.mark.parametrize("piece", ["a://", "key=", "'token", "-u a:", "token=$", "a://b:1/@", '"'])
def test_masking_takes_linear_time(cli, piece):
    words = [piece * (100_000 // len(piece))] * 10
    assert len(recorded(cli, "true", *words)["cmd"]) == 11


def test_labels_in_the_record_and_the_metrics(cli):
    labels = {"api_key": S, "data": f"https://me:{S}@host", "tokens": "77"}
    options = [f"--label={key}={value}" for key, value in labels.items()]
    start = recorded(cli, *options, "--textfile", "a.prom", "true")
    assert start["labels"] == {"api_key": "***", "data": "https://me:***@host", "tokens": "77"}
    assert 'api_key="***",data="https://me:***@host"' in (cli.directory / "a.prom").read_text()


@pytest.mark.unsanitized
def test_a_meter_masks_its_host_programs_arguments(cli):
    code = f"""
        import sys, joules
        sys.argv[1:] = ["--hf_token", "{S}", "--max_new_tokens=77"]
        joules.Meter(output="r.jsonl", labels={{"password": "{S}"}}).close()
    """
    assert python(code, env=cli.env, cwd=cli.directory).returncode == 0
    (start,) = rows(cli.directory / "r.jsonl", "session_start")
    assert start["cmd"][2:] == ["--hf_token", "***", "--max_new_tokens=77"]
    assert start["labels"] == {"password": "***"}


@pytest.mark.parametrize(
    "command", [["matcha", "run", "--output", "a.json"], ["timemory-nvml", "-o", "a", "--"]]
)
def test_the_drop_ins(cli, simulate, command):
    simulate()
    (link := cli.directory / command[0]).symlink_to(cli.binary)
    assert cli.spawn([link, *command[1:], "true", "--token", S]).wait() == 0
    text = (cli.directory / "a.json").read_text()
    assert '"--token","***"' in "".join(text.split()) and S not in text


@pytest.mark.parametrize("command", [f"HF_TOKEN={S}", f"python x.py --token {S}"])
def test_a_command_that_is_not_found(cli, command):
    assert b"***: command not found" in cli.run("run", command).stderr


def test_bench_and_its_exports(cli, simulate):
    simulate()
    files = ["-o", "r", "--export-json", "j", "--export-csv", "c", "--export-markdown", "m"]
    parameters = ["-L", "k", f"{S}a,{S}b", "-L", "p", f"{S}c", "-L", "size", "8"]
    command = f"echo --api-key {{k}} --size {{size}} >> log; A_SECRET={S} true"
    arguments = ["bench", "-r1", "-w0", "-c0", "-p", ": --password {p}", *files, *parameters]
    done = cli.run(*arguments, command)
    assert (cli.directory / "log").read_text().split()[1::4] == [f"{S}a", f"{S}b"]
    texts = [done.stdout.decode(), *((cli.directory / name).read_text() for name in "rjcm")]
    for text in texts:
        assert "echo --api-key *** --size 8" in text and S not in text + done.stderr.decode()
    assert json.loads(texts[2])["results"][0]["parameters"] == {"k": "***", "p": "***", "size": "8"}
    assert b"'false --token ***' failed" in cli.run("bench", f"false --token {S}").stderr


def test_an_old_record_is_masked_when_it_is_shown(cli, simulate):
    simulate()
    cli.run("bench", "-r2", "-w0", "-c0", "-o", "r.jsonl", "-l", "token=x", "sleep 0.1 # --token x")
    path = cli.directory / "r.jsonl"
    path.write_text(path.read_text().replace("***", S))
    assert path.read_text().count(S) >= 5
    views = [[], ["--json"], ["--html", "-"], ["--trace", "-"]]
    for arguments in [*(["report", *view] for view in views), ["report", "--reanalyse"]]:
        shown = cli.run(*arguments, path).stdout.decode()
        assert "--token" in shown and S not in shown, arguments
    for view in ([], ["--json"], ["--markdown"]):
        compared = cli.run("diff", *view, path, path)
        assert compared.returncode == 0 and S.encode() not in compared.stdout


def test_of_other_users_processes_only_the_programs_name_is_kept(cli, simulate):
    sim = simulate()
    title = f"/home/al/merger/bin/python plan.py --token {S}".encode()
    sim.add_process(0, 1 if os.geteuid() else 2**22 + 1, title)
    job = cli.start("record", "-s", "0.05", "-o", "r.jsonl", "sh", "-c", "echo $$; cat")
    sim.add_process(0, int(job.out.expect(rb"\d+\n")[0]), title)

    def both():
        samples = rows(cli.directory / "r.jsonl", "sample")
        processes = samples[-1]["devices"][0].get("processes", []) if samples else []
        return len(processes) == 2 and [process["name"] for process in processes]

    assert wait_until(both) == ["python", "/home/al/merger/bin/python plan.py --token ***"]


def test_the_exporter_shows_rapl_in_whole_numbers_once_a_second(cli, sysfs):
    powercap = Powercap(sysfs)
    powercap.add("intel-rapl:0", "package-0", 100.37)
    powercap.add("intel-rapl:0:0", "core", 70.21)
    names = [
        f"joules_{part}{name}"
        for part in ("", "overlapping_")
        for name in ("energy_joules_total", "power_watts")
    ]
    seen = set()
    with powercap.running():
        endpoint = Endpoint(cli.start("serve", "--prometheus", ":0"))
        start_s = time.monotonic()

        def enough():
            page = endpoint.scrape()
            seen.add(tuple(value for name in names for value in page.values(name)))
            return len(seen) == 4

        wait_until(enough)
        assert time.monotonic() - start_s >= 2 * 0.95
    assert all(value == round(value) for values in seen for value in values)
    assert len(max(seen)) == 4
