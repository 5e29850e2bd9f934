"""Code outside `dialects/` asks a dialect what to do, and never which one it is."""

import ast
from pathlib import Path

import pytest

import fanfold
from fanfold import dialects
from fanfold.dialects import DIALECTS, Dialect

SOURCE = Path(fanfold.__file__).parent
MODULES = {type(dialect).__module__ for dialect in DIALECTS.values()}
CONSTANTS = {name for name, value in vars(dialects).items() if isinstance(value, Dialect)}
CONSTANTS.remove("DEFAULT_DIALECT")


def offences(code):
    """The lines that single a dialect out. Passing one on, as a transcript format does, is fine."""
    return [node.lineno for node in ast.walk(ast.parse(code)) if singles_out(node)]


def singles_out(node):
    match node:
        case ast.ImportFrom(module=module):
            return module in MODULES
        case ast.Compare():
            return holds_constant([node]) or (names_in([node]) and speaks_of_dialect(node))
        case ast.Match(subject=subject, cases=cases):
            return names_in([case.pattern for case in cases]) and speaks_of_dialect(subject)
        case ast.Dict(keys=keys, values=values):
            entries = [*filter(None, keys), *values]
            literals = [entry for entry in entries if isinstance(entry, ast.Constant)]
            return holds_constant(filter(None, keys)) or len(names_in(literals)) > 1
        case ast.Subscript(value=ast.Name(id="Literal"), slice=choices):
            return {"chat", "messages"} <= names_in([choices])
    return False


def holds_constant(nodes):
    return any(getattr(n, "id", None) in CONSTANTS for node in nodes for n in ast.walk(node))


def names_in(nodes):
    found = (n.value for node in nodes for n in ast.walk(node) if isinstance(n, ast.Constant))
    return set(found) & set(DIALECTS)


def speaks_of_dialect(node):
    return "dialect" in ast.unparse(node).lower()


def test_no_code_outside_dialects_tests_which_dialect_it_has():
    outside = [path for path in SOURCE.rglob("*.py") if path.parent != SOURCE / "dialects"]
    found = [
        f"{path.relative_to(SOURCE)}:{line}"
        for path in outside
        for line in offences(path.read_text(encoding="utf-8"))
    ]
    assert outside
    assert not found, "give Dialect an attribute or a method for what these need to know"


@pytest.mark.parametrize(
    "code",
    [
        "request.dialect is MESSAGES",
        "kind in (CHAT, OLLAMA)",
        "target.dialect == 'chat'",
        "dialect.name not in ('responses', 'messages')",
        "match dialect:\n case 'chat': pass",
        "{MESSAGES: write}",
        "{'chat': one, 'messages': other}",
        "Name = Literal['chat', 'responses', 'messages']",
        "from fanfold.dialects.chat import Chat",
    ],
)
def test_each_way_to_single_a_dialect_out_is_found(code):
    assert offences(code)
