"""The report as Markdown, as LaTeX and as a paragraph on methods, and the tables in CSV."""

import re
import string
import subprocess

import pytest
from made_records import Session, Span, even_steps, gpu, zone
from markdown_it import MarkdownIt
from report_harness import near, refusal, report, succeed, table, text

NAMES = [
    r"\input{/nowhere} \end{tabular}",
    "a|b & c_d 50% #1 $x^2$ ~{",
    "[1cm] <b>*bold*</b> `code`",
    "*star --flag ''q'' !`",
    "Größe café Łódź",
    "语言 λ 🙂",
]


def training(names=("load", "eval"), **settings):
    spans = even_steps(6, 0.5, 1, units=64, unit="token")
    spans += [Span(name, 4 + n / 10, 4.1 + n / 10) for n, name in enumerate(names)]
    devices = [gpu(0, [(-1, 80), (1, 600), (4, 300)]), zone("package-0", 95)]
    return Session(devices, 0, 5, spans, **settings)


def save(cli, session, name="r.jsonl"):
    session.save(cli.directory / name)
    return name


def markdown_texts(source):
    """The text of each heading, cell and paragraph, none of which may hold markup."""
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(source)
    assert not [token for token in tokens if token.type.startswith(("html", "code", "fence"))]
    inlines = [token.children for token in tokens if token.type == "inline"]
    assert {child.type for children in inlines for child in children} == {"text"}
    return ["".join(child.content for child in children) for children in inlines]


def test_markdown_and_latex_have_the_words_of_the_text_report(cli):
    arguments = ["--region", "DE", save(cli, training())]
    words = text(cli, *arguments).split()
    assert " ".join(markdown_texts(text(cli, "--markdown", *arguments))).split() == words

    latex = text(cli, "--latex", *arguments).replace(r"$\pm$", "+/-").replace(r"\%", "%")
    latex = re.sub(r".*(tabcolsep|\\(begin|end)\{tabular).*", "", latex)
    assert re.sub(r"\\[a-z]+|[{}&]", " ", latex).split() == words


def test_users_text_stays_text_in_markdown(cli):
    path = save(cli, training(NAMES, run_id=NAMES[2], start={"cmd": NAMES}))
    texts = markdown_texts(text(cli, "--markdown", path))
    assert {*NAMES, f"Run {NAMES[2]}", " ".join(NAMES)} <= set(texts)


def test_only_one_format_can_be_printed(cli):
    for pair in ("--markdown --latex", "--json --methods", "--latex --csv=steps"):
        assert "only one of" in refusal(cli, "report", *pair.split(), "r", status=2)
    assert "only one of" in refusal(cli, "diff", "--json", "--latex", "a", "b", status=2)


# ---- Methods ----


def test_methods_give_what_the_record_shows(cli):
    path = save(cli, training(start={"joules_version": "9.8", "driver_version": "550.1"}))
    paragraph = text(cli, "--methods", "--intensity", "360", "--pue", "1.5", path)
    assert paragraph.count("\n") == 1
    for part in (
        "with joules 9.8 on one machine",
        "1x NVIDIA H100 (gpu, limited to 700 W, from the energy counter through nvml).",
        "version was 550.1",
        "total is 2180 J +/-1.0 J",
        "per step is 300.0 J",
        "per token, over the steps, is 4.688 J",
        "95% confidence",
        "0.3270 gCO2e, at 360.0 gCO2e/kWh",
        "PUE of 1.5",
        "not added to the total: 1x package-0 (cpu).",
    ):
        assert part in paragraph
    assert not re.search("incomplete|failed|shared|throttled|estimate|separate", paragraph)


def test_methods_claim_nothing_that_the_record_lacks(cli):
    start = {"joules_version": None, "matcha_version": None, "driver_version": None}
    killed = Session([gpu(0, 100, limit_w=None)], 0, 5, killed=True, start=start)
    paragraph = text(cli, "--methods", save(cli, killed))
    assert "incomplete and so too low" in paragraph and "No bound is known" in paragraph
    assert not re.search(r"joules|version|limited|95%|\+/-|CO2|carbon|step|too,", paragraph)
    nothing = save(cli, Session([], 0, 5), "nothing.jsonl")
    assert text(cli, "--methods", nothing) == "No energy was measured.\n"


def test_methods_warn_of_the_steps_of_a_job_that_lacks_a_rank(cli):
    session = training(rank=0, start={"world_size": 2})
    assert "missing from these figures too" in text(cli, "--methods", save(cli, session))


def test_methods_count_the_devices_of_all_nodes_and_name_a_failure(cli):
    for rank in range(3):
        session = Session([gpu(rank, 100)], 0, 2, host=f"n{rank}", rank=rank, end={"exit_code": 1})
        save(cli, session, f"job/{rank}.jsonl")
    paragraph = text(cli, "--methods", "job")
    assert "on 3 nodes: 3x NVIDIA H100" in paragraph and "command failed" in paragraph


# ---- CSV ----


def test_phases_and_devices_have_the_figures_of_the_json(cli):
    path = save(cli, training(["=1+1", "a,b"]))
    whole = report(cli, path)
    assert [row["name"] for row in table(cli, "phases", path)] == ["'=1+1", "a,b"]
    for rows in ("phases", "devices"):
        lines = table(cli, rows, path)
        assert len(lines) == len(whole[rows]) == 2
        for line, expected in zip(lines, whole[rows]):
            for key in ("energy_j", "error_j", "duration_s", "avg_power_w"):
                assert float(line[key]) == near(expected[key])


def test_a_window_has_the_one_step_that_it_lies_in(cli):
    steps = [Span(7, 1, 2), Span(8, 2, 3), Span(20, 4, 9), Span(21, 5, 6)]
    steps += [Span(30, 10, 12, {"device": 0}), Span(31, 10, 12, {"device": 1})]
    windows = {
        "7": Span("w", 1, 2),
        "8": Span("w", 2, 2.5),
        "20": Span("w", 7, 8),
        "31": Span("w", 10.5, 11, {"device": 1}),
        "before": Span("w", 0, 0.5),
        "across": Span("w", 1.5, 2.5),
        "between": Span("w", 3.2, 3.4),
        "in two": Span("w", 5.2, 5.4),
        "summed": Span("w", 2.6, 2.7, {"summed": 50}),
    }
    session = Session([gpu(0, 100), gpu(1, 50)], 0, 13, [*windows.values(), *steps])
    rows = table(cli, "windows", save(cli, session))
    assert {float(row["start_s"]): row["step"] for row in rows} == {
        span.start_s: name if name.isdigit() else "" for name, span in windows.items()
    }
    assert [float(row["energy_j"]) for row in rows if row["step"] == "7"] == [150]


# ---- LaTeX, compiled ----


def compile_latex(cli, path, *options):
    """The log and the text of a PDF with the report, the methods and a diff."""
    parts = [text(cli, "--latex", *options, *more, path) for more in ([], ["--methods"])]
    body = "\n".join([*parts, succeed(cli, "diff", "--latex", path, path).stdout.decode()])
    source = (
        rf"\documentclass{{article}}\pagestyle{{empty}}\begin{{document}}{body}\end{{document}}"
    )
    (cli.directory / "paper.tex").write_text(source)
    command = ["pdflatex", "-halt-on-error", "-no-shell-escape", "-interaction=batchmode", "paper"]
    status = subprocess.call(command, cwd=cli.directory, env={**cli.env, "HOME": cli.directory})
    log = (cli.directory / "paper.log").read_text(errors="replace")
    assert status == 0 and "Missing character" not in log, log
    return log, subprocess.check_output(["pdftotext", "paper.pdf", "-"], cwd=cli.directory).decode()


@pytest.mark.latex
def test_latex_compiles_and_fits_the_page(cli):
    path = save(cli, training(start={"cmd": ["python", "train.py", *["--option value"] * 9]}))
    log, shown = compile_latex(cli, path, "--region", "DE")
    assert "2180 J" in shown and "--option" in shown and "95% con" in " ".join(shown.split())
    assert "Overfull" not in log


@pytest.mark.latex
def test_users_text_stays_text_in_latex(cli):
    alphabet = "".join(map(chr, range(1, 0x250))) + "\u2028\u202e\ufeff\U0010ffff"
    names = [*NAMES, *string.punctuation, *(alphabet[i : i + 20] for i in range(0, 600, 20))]
    session = training(names, run_id=NAMES[0], host=NAMES[1], start={"cmd": NAMES})
    session.end_s, session.devices[0].name = 20, NAMES[0]
    path = save(cli, session, "a_b#.jsonl")
    shown = "".join(compile_latex(cli, path, "--verbose")[1].split())
    for part in (r"\input{/nowhere}", "50%#1", "[1cm]<b>*bold*</b>", "*star--", "[U+8BED]", "ße"):
        assert part in shown
