"""The drop-ins are a separate distribution, so they may use only joules' public names."""

import ast

import pytest
from paths import ROOT


def is_private(name):
    return name.startswith("_") and name != "__version__"


def private_members(tree):
    """The private names that some code defines, as functions, classes, variables or attributes."""
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, (ast.FunctionDef, ast.ClassDef)):
            names.add(node.name)
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
            names.add(node.attr)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
    return {name for name in names if is_private(name) and not name.endswith("__")}


def parse(directory):
    return [
        ast.parse(path.read_text()) for path in directory.rglob("*.py*") if path.suffix != ".pyc"
    ]


JOULES = parse(ROOT / "python" / "joules")
CLASSES = {
    node.name: node for tree in JOULES for node in tree.body if isinstance(node, ast.ClassDef)
}


def inherited(node):
    """The private members of the class's ancestors in joules."""
    bases = [CLASSES.get(ast.unparse(base).split(".")[-1]) for base in node.bases]
    bases = [base for base in bases if base and base.name != node.name]
    return set().union(*(private_members(base) | inherited(base) for base in bases))


def private_uses(trees):
    theirs = set().union(*map(private_members, JOULES)) - set().union(*map(private_members, trees))
    found = set()
    for node in (node for tree in trees for node in ast.walk(tree)):
        paths = []
        if isinstance(node, ast.ImportFrom):
            paths = [f"{node.module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Import):
            paths = [alias.name for alias in node.names]
        elif isinstance(node, ast.Attribute):
            paths = [ast.unparse(node)]
            found |= {node.attr} & theirs
        elif isinstance(node, ast.ClassDef):
            found |= private_members(node) & inherited(node)
        for first, *rest in (path.split(".") for path in paths):
            found |= {name for name in rest if first == "joules" and is_private(name)}
    return found


def test_the_drop_ins_use_no_private_name():
    trees = parse(ROOT / "compat")
    assert len(trees) > 30 and private_uses(trees) == set()


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("from joules._devices import Notice", "_devices"),
        ("from joules import _core", "_core"),
        ("import joules.__main__", "__main__"),
        ("joules._options.LATEST_NS", "_options"),
        ("meter._run.settle(0)", "_run"),
        ("class Mine(StepHooks):\n def _abandon(self): pass", "_abandon"),
    ],
)
def test_each_kind_of_use_is_found(source, name):
    assert private_uses([ast.parse(source)]) == {name}
