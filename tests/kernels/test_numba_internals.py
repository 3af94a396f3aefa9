import subprocess
import sys


def test_a_numba_without_one_of_our_hooks_is_named_as_the_cause():
    code = (
        "from numba.core.pythonapi import PythonAPI\n"
        "del PythonAPI.string_as_string_size_and_kind\n"
        "from countwise.kernels.key_table import KeyTable\n"
        "KeyTable().find_one(b'a')"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "ImportError: This release of countwise does not work with Numba" in done.stderr
    assert "string_as_string_size_and_kind" in done.stderr
