"""The benchmarks take hours, so the tests only check that they still match the package."""

import ast
import runpy
import sys
from pathlib import Path
from types import ModuleType

import pytest

DIRECTORY = Path(__file__).parent.parent / "benchmarks"


@pytest.mark.parametrize("path", sorted(DIRECTORY.glob("*.py")), ids=lambda path: path.stem)
def test_benchmark_imports_and_module_attributes_exist(path, monkeypatch):
    monkeypatch.setattr(sys, "path", [str(DIRECTORY), *sys.path])
    namespace = runpy.run_path(str(path))
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            module = namespace.get(node.value.id)
            if isinstance(module, ModuleType) and module.__name__.startswith("subspan"):
                assert hasattr(module, node.attr), f"{path.name}:{node.lineno}"
    assert all(map(callable, namespace.get("SECTIONS", {}).values()))
