"""The shape of src: its layers, and the files within them."""

import graphlib
import json
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest
from paths import BUILD, ROOT

pytestmark = pytest.mark.unsanitized

SRC = ROOT / "src"
LIBRARY = r"(base|sensor|acquire|analysis|meter|trial|carbon|record(?!/read/)|api)/"
TEXTS = {path.relative_to(SRC).as_posix(): path.read_text() for path in SRC.rglob("*.[ch]")}


def unit(name):
    """A C file, its header and its parts for each system count as one."""
    return re.sub(r"(_linux|_darwin)?\.[ch]$", "", name)


@pytest.fixture(scope="module")
def symbols():
    """For each file that was built, the global symbols that it defines and those that it uses."""
    objects = {}
    for command in json.loads((BUILD / "compile_commands.json").read_text()):
        source, output = Path(command["file"]), re.search(r" -o (\S+)", command["command"])[1]
        if SRC in source.parents and output.startswith("src/"):
            objects[output] = source.relative_to(SRC).as_posix()
    listing = subprocess.check_output(["nm", "-APg", *objects], cwd=BUILD, text=True)
    defined, used = defaultdict(set), defaultdict(set)
    prefix = "_?" if sys.platform == "darwin" else ""
    for output, symbol, kind in re.findall(rf"^(\S+): {prefix}(\S+) (\w)", listing, re.MULTILINE):
        (used if kind == "U" else defined)[objects[output]].add(symbol)
    assert "joules_meter_open" in defined["api/open.c"]
    return defined, used


@pytest.fixture(scope="module")
def uses(symbols):
    """For each unit, the others that it includes or calls, with an example of each."""
    defined, used = symbols
    homes = {symbol: name for name, own in defined.items() for symbol in own}
    found = defaultdict(dict)
    for name, text in TEXTS.items():
        reasons = {header: header for header in re.findall(r'#include "(\w+/.+)"', text)}
        reasons |= {homes[symbol]: symbol for symbol in sorted(used[name]) if symbol in homes}
        for other, reason in reasons.items():
            if unit(other) != unit(name):
                found[unit(name)][unit(other)] = reason
    return found


def test_each_folder_uses_only_those_above_it(uses):
    page = next((ROOT / "docs").rglob("architecture.md")).read_text()
    layers = re.findall(r"^\| `src/([\w/]+)` \|", page, re.MULTILINE)
    assert {layer.split("/")[0] for layer in layers} == {name.split("/")[0] for name in TEXTS}

    def depth(name):
        return layers.index(
            max((layer for layer in layers if name.startswith(f"{layer}/")), key=len)
        )

    upwards = [
        f"{user} uses {reason}"
        for user, others in uses.items()
        for other, reason in others.items()
        if depth(other) > depth(user)
    ]
    assert not upwards, "\n".join(upwards)


def test_no_files_use_each_other_in_a_circle(uses):
    graph = {user: dict(others) for user, others in uses.items()}
    circles = []
    while True:
        try:
            graphlib.TopologicalSorter(graph).prepare()
            break
        except graphlib.CycleError as error:
            steps = list(zip(error.args[1][1:], error.args[1]))[::-1]
            circles.append(", ".join(f"{user} uses {graph[user][other]}" for user, other in steps))
            for user, other in steps:
                del graph[user][other]
    assert not circles, "\n".join(circles)


def test_the_public_functions_are_defined_in_api_and_are_those_of_the_header(symbols):
    defined, _ = symbols
    homes = {symbol: name for name, own in defined.items() for symbol in own}
    header = (ROOT / "include" / "joules.h").read_text()
    declared = set(re.findall(r"JOULES_API [^(;#]*\b(joules_\w+)\(", header))
    assert {symbol for symbol in homes if symbol.startswith("joules_")} == declared
    assert not {symbol for symbol in declared if not homes[symbol].startswith("api/")}


def test_the_meter_and_its_config_are_hidden_from_the_folders_that_use_the_api():
    def reach(text, seen):
        for header in set(re.findall(r'#include "(\w+/.+)"', text)) - seen:
            seen.add(header)
            reach(TEXTS[header], seen)
        return seen

    headers = {"meter/state.h", "meter/track.h", "api/config.h", "api/machine.h"}
    structs = re.findall(
        r"^struct (\w+) \{", "".join(TEXTS[name] for name in headers), re.MULTILINE
    )
    assert {"joules_meter", "track", "joules_config", "joules_machine"} <= set(structs)
    users = {name: text for name, text in TEXTS.items() if not re.match(LIBRARY, name)}
    users |= {path.name: path.read_text() for path in (ROOT / "python" / "ext").glob("*.[ch]")}
    assert not [name for name, text in users.items() if reach(text, set()) & headers]


def test_no_two_structs_share_a_name():
    homes = defaultdict(set)
    for name, text in TEXTS.items():
        for struct in re.findall(r"\bstruct (\w+) \{", text):
            homes[struct].add(unit(name))
    shared = [f"{struct}: {sorted(units)}" for struct, units in homes.items() if len(units) > 1]
    assert not shared, "\n".join(sorted(shared))


def test_only_cli_exits(symbols):
    """A forked child ends with _exit(), which any folder may call."""
    _, used = symbols
    exits = {"exit", "quick_exit", "err", "errx"}
    assert not [name for name, own in used.items() if own & exits and not name.startswith("cli/")]
