"""`countwise compile` leaves no kernel for a later run to compile."""

import subprocess
import sys

UNREACHED = """
import pkgutil, re, sys
from importlib import import_module
from numba.core.dispatcher import Dispatcher
import countwise
from countwise.cli import app
from countwise.kernels.jit import Lazy

app(["compile"], standalone_mode=False)
for module in pkgutil.walk_packages(countwise.__path__, "countwise."):
    path = module.module_finder.find_spec(module.name).origin
    if re.search("\\n@(kernel|bindable)", open(path, encoding="utf-8").read()):
        for name, value in vars(import_module(module.name)).items():
            value = getattr(value, "compiled", value)  # of a bindable kernel
            value = value.made if isinstance(value, Lazy) else value
            if isinstance(value, Dispatcher) and not value.signatures:
                print(value.py_func.__module__, name)
"""


def test_it_reaches_every_kernel():
    done = subprocess.run([sys.executable, "-c", UNREACHED], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout == "", "Add work for these kernels to cli/warm_up.py."
