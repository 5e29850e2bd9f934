"""A search for a class's name finds one class."""

import ast
from collections import defaultdict


def test_no_class_name_is_used_twice(root):
    places = defaultdict(list)
    for path in sorted((root / "src").rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ClassDef):
                places[node.name].append(f"{path.relative_to(root)}:{node.lineno}")
    assert "Context" in places
    assert {name: found for name, found in places.items() if len(found) > 1} == {}
