"""Runs `joules report` and `joules diff` on records."""

import csv
import io
import json

import pytest


def near(value):
    """Records round each figure to three decimals."""
    return pytest.approx(value, rel=1e-5, abs=2e-3)


def succeed(cli, *arguments, **settings):
    done = cli.run(*arguments, **settings)
    assert done.returncode == 0, done.stderr
    return done


def report(cli, *arguments):
    return json.loads(succeed(cli, "report", "--json", *arguments).stdout)


def text(cli, *arguments):
    return succeed(cli, "report", *arguments).stdout.decode()


def table(cli, rows, *arguments):
    return list(csv.DictReader(io.StringIO(text(cli, "--csv", rows, *arguments))))


def refusal(cli, *arguments, status=1):
    done = cli.run(*arguments)
    assert (done.returncode, done.stdout) == (status, b""), done.stderr
    return done.stderr.decode()


def make_page(cli, *arguments):
    path = cli.directory / "out" / "page.html"
    done = cli.run("report", "--html", path, *arguments, timeout=120)
    assert done.returncode == 0, done.stderr
    return path
