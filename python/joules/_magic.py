"""The `%%joules` cell magic."""

from __future__ import annotations

import ast
import re
from typing import Any

from ._meter import Meter


def _compile(shell: Any, cell: str) -> tuple[Any, Any]:
    """The cell's statements, and the expression that ends it or else `None`."""
    source = shell.transform_cell(cell)
    name = shell.compile.cache(source)
    tree = shell.transform_ast(shell.compile.ast_parse(source, name))
    has_value = tree.body and isinstance(tree.body[-1], ast.Expr)
    last = ast.Expression(tree.body.pop().value) if has_value else ast.parse("None", mode="eval")
    return shell.compile(tree, name, "exec"), shell.compile(last, name, "eval")


def register(shell: Any) -> None:
    from IPython.core.error import UsageError
    from IPython.core.magic import no_var_expand
    from IPython.display import display

    def joules(line: str, cell: str) -> object:
        """Measures the energy of a cell: `%%joules [NAME] [ARGUMENT=VALUE, ...]`.

        The meter is kept as NAME, for windows within the cell and `joules.report(NAME)` after it.
        The arguments are those of `joules.Meter`, as in `%%joules run region="DE", gpus=[0]`.
        """
        named = re.match(r"\s*([^\W\d]\w*)(?:\s+(?![\s=])|$)", line)
        name, arguments = (named[1], line[named.end() :]) if named else (None, line)
        try:
            options = eval(f"(lambda **given: given)({arguments}\n)", shell.user_ns)
        except (SyntaxError, TypeError) as error:
            usage = 'give a name and arguments of Meter, as in %%joules run region="DE", gpus=[0]'
            raise UsageError(f"{usage} ({error})") from None
        statements, last = _compile(shell, cell)
        meter = Meter(**{"labels": {"name": name or "Notebook cell"}, **options})
        if name:
            shell.user_ns[name] = meter
        try:
            with meter:
                exec(statements, shell.user_ns)
                return eval(last, shell.user_ns)
        finally:
            display(meter.summary())

    shell.register_magic_function(no_var_expand(joules), "cell")
