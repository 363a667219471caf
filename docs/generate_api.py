"""Rebuild the reference in `api.md` from the code's docstrings: `python docs/generate_api.py`."""

import ast
import inspect
import itertools
from collections.abc import Iterator
from pathlib import Path

from jromance import api

PAGE = Path(__file__).with_name("api.md")
MARK = "<!-- docs/generate_api.py writes all that follows. -->\n"


def rebuilt(text: str) -> str:
    """The page, with a new reference after its mark."""
    things = sorted((getattr(api, name) for name in api.__all__), key=inspect.isclass)
    entries = ("\n".join(_entry(ast.parse(inspect.getsource(one)).body[0])) for one in things)
    return text.partition(MARK)[0] + MARK + "\n" + "\n".join(entries)


def _entry(node: ast.stmt) -> Iterator[str]:
    assert isinstance(node, ast.ClassDef | ast.FunctionDef)
    yield f"### {node.name}\n"
    if isinstance(node, ast.FunctionDef):
        yield f"`{_signature(node)}`\n"
    yield f"{ast.get_docstring(node)}\n"
    if isinstance(node, ast.ClassDef) and (members := list(_members(node))):
        yield "| member | meaning |\n|---|---|"
        for member in members:
            cells = (" ".join(cell.split()).replace("|", r"\|") for cell in member)
            yield "| `{}` | {} |".format(*cells)
        yield ""


def _members(owner: ast.ClassDef) -> Iterator[tuple[str, str]]:
    """Its fields, and its methods but for those that only override."""
    for node, after in itertools.pairwise([*owner.body, None]):
        if isinstance(node, ast.AnnAssign):
            text = after.value.value if isinstance(after, ast.Expr) else ""
            yield f"{ast.unparse(node.target)}: {ast.unparse(node.annotation)}", text
        elif isinstance(node, ast.FunctionDef) and node.name[0] != "_" and ast.get_docstring(node):
            is_property = any("property" in ast.unparse(one) for one in node.decorator_list)
            yield node.name if is_property else _signature(node), ast.get_docstring(node)


def _signature(node: ast.FunctionDef) -> str:
    node.args.args = [one for one in node.args.args if one.arg not in ("self", "cls")]
    for argument in ast.walk(node.args):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    return f"{node.name}({ast.unparse(node.args)}) -> {ast.unparse(node.returns)}".replace("'", "")


if __name__ == "__main__":
    PAGE.write_text(rebuilt(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
