"""The packages that import their names on first use."""

import ast
import inspect
import subprocess
import sys
from importlib import import_module

import pytest

PACKAGES = ["orchestrator.gates", "orchestrator.providers", "orchestrator.transports"]


@pytest.mark.parametrize("name", PACKAGES)
def test_a_type_checker_sees_the_names_that_a_program_gets(name):
    package = import_module(name)
    [branch] = [it for it in ast.parse(inspect.getsource(package)).body if isinstance(it, ast.If)]
    typed = {alias.name: line.module for line in branch.body for alias in line.names}
    assert typed.keys() == set(package.__all__) <= set(dir(package))
    for exported, home in typed.items():
        if ".local." not in home and ".livekit." not in home:  # These need extras.
            assert getattr(package, exported) is getattr(import_module(home), exported)
    assert not hasattr(package, "missing")


def test_importing_them_loads_no_extra():
    code = f"import sys, {', '.join(PACKAGES)}; print({{'starlette', 'numpy'}} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
