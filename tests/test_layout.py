"""What the import linter cannot see: circles within a layer, and what an import really loads."""

import doctest
import graphlib
import subprocess
import sys

import grimp
import pytest

import countwise


def test_no_modules_import_each_other_in_a_circle():
    graph = grimp.build_graph("countwise", cache_dir=None)
    modules = graph.modules - {"countwise"}  # it imports its names on first use
    imports = {name: graph.find_modules_directly_imported_by(name) & modules for name in modules}
    assert set(graphlib.TopologicalSorter(imports).static_order()) == modules


def test_the_definitions_load_nothing_heavy():
    code = """
import importlib, pkgutil, sys
import countwise.definitions as package
for module in pkgutil.iter_modules(package.__path__, "countwise.definitions."):
    importlib.import_module(module.name)
assert "countwise.definitions.keys" in sys.modules
print(*{"numba", "pyarrow", "scipy", "sklearn"} & sys.modules.keys())
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert not done.stdout.strip()


@pytest.mark.parametrize("name", [name for name in countwise.__all__ if name[0].isupper()])
def test_the_examples_of_the_public_classes(name):
    """Their `__module__` is their public home, so the collector of doctests passes them by."""
    cls = getattr(countwise, name)
    examples = doctest.DocTestParser().get_doctest(cls.__doc__, {name: cls}, name, None, 0)
    failed, attempted = doctest.DocTestRunner().run(examples)
    assert attempted and not failed
