import ast
import subprocess
import sys

import pytest
from support import REPOSITORY

from sealrun.methods.builtin import BUILT_IN

MAY_IMPORT = {
    "store": set(),
    "methods": set(),
    "protocol": {"methods", "store"},
    "verify": {"protocol", "methods", "store"},
    "cli": {"verify", "protocol", "methods", "store"},
}


def nodes_of(package):
    for file in (REPOSITORY / package).rglob("*.py"):
        yield from ((file.relative_to(REPOSITORY), node) for node in ast.walk(ast.parse(file.read_text())))


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_imports_point_one_way(package):
    imported = set()
    for path, node in nodes_of(package):
        if isinstance(node, ast.ImportFrom) and node.level == len(path.parts):
            imported.add(node.module.split(".")[0])
        elif isinstance(node, ast.Import | ast.ImportFrom):
            assert "sealrun" not in ast.unparse(node), path
    assert imported <= MAY_IMPORT[package]
    assert bool(imported) == bool(MAY_IMPORT[package])


@pytest.mark.parametrize("package", ["protocol", "verify", "cli"])
def test_nothing_outside_methods_names_a_method(package):
    compared = [
        (path, part) for path, node in nodes_of(package) if isinstance(node, ast.Compare) for part in ast.walk(node)
    ]
    assert compared
    assert [path for path, part in compared if isinstance(part, ast.Constant) and part.value in BUILT_IN] == []


def test_reading_commands_import_neither_torch_nor_scikit_learn(small):
    script = """
import sys
from sealrun.cli.main import invoke
store = sys.argv[1]
assert invoke(["--help"]) == 0 and "pydantic" not in sys.modules
explain = ["explain", "digits", "er", "ece"]
for command in (["verify", "--bytes-only"], ["table"], ["status"], ["ls"], ["diff", store], explain):
    assert invoke([command[0], store, *command[1:]]) == 0
sys.exit(sorted({"torch", "sklearn", "scipy", "matplotlib"} & set(sys.modules)) or 0)
"""
    done = subprocess.run([sys.executable, "-c", script, small], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
