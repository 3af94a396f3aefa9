"""What only a real process shows: signals, locks, terminals, pipes and imports."""

import os
import re
import signal
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from filelock import FileLock

import countwise
from countwise.cli import app

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and terminals")

COMMANDS = list(app.commands)
# Stops when the new file is written in full, but has not taken the old one's place yet.
PAUSE_IN_WRITING = """
import os, signal, time
signal.signal(signal.SIGINT, signal.default_int_handler)
os.fsync = lambda _: (print("writing", flush=True), time.sleep(100))
"""


@pytest.fixture
def model(run, orders):
    """The bytes of model.cw. Using it once here leaves the processes nothing to compile."""
    run("build early.csv --text note --categorical shop --label fraud -o model.cw")
    run("update model.cw late.csv -o warm.cw")
    run("transform model.cw late.csv")
    return Path("model.cw").read_bytes()


def test_help_loads_no_heavy_library(start):
    prelude = f"""
import contextlib, sys
from countwise.cli import app
for name in {COMMANDS}:
    with contextlib.suppress(SystemExit):
        app([name, "--help"])
import atexit
atexit.register(lambda: print(*sys.modules, file=sys.stderr))
"""
    process = start("--help", prelude)
    out, modules = process.communicate()
    assert process.returncode == 0
    assert out.count("Usage:") == len(COMMANDS) + 1 == 17
    assert "click" in modules.split()
    assert not {"numba", "sklearn", "numpy", "pyarrow"} & set(modules.split())


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example_and_plain_metavars(run, name):
    text = run(f"{name} --help").out
    assert re.search(rf"  countwise {name}\s", text.partition("Example")[2])
    assert not set("<>{}") & set(text)


def test_version(run):
    assert run("--version").out == f"countwise {countwise.__version__}\n"


def test_updates_at_once_lose_nothing(start, run, model):
    with FileLock(".model.cw.lock"):
        updates = [start("update model.cw late.csv --count-again") for _ in range(2)]
        for update in updates:
            assert any(line.startswith("Waiting") for line in update.stderr)
        assert Path("model.cw").read_bytes() == model
    assert [update.wait() for update in updates] == [0, 0]
    assert run("explain model.cw").out.count("from 130 rows") == 2


@pytest.mark.parametrize(("name", "code"), [("SIGINT", 130), ("SIGTERM", 143), ("SIGKILL", -9)])
def test_a_signal_leaves_the_old_model(start, run, model, name, code):
    update = start("update model.cw late.csv", PAUSE_IN_WRITING)
    assert update.stdout.readline() == "writing\n"
    update.send_signal(getattr(signal, name))
    assert update.communicate()[1].strip() == ""
    assert update.returncode == code
    assert Path("model.cw").read_bytes() == model
    assert name == "SIGKILL" or not list(Path().glob(".*.tmp"))
    assert "from 90 rows" in run("update model.cw late.csv").err  # the lock is free again


@pytest.mark.parametrize(
    ("command", "name"),
    [("update model.cw late.csv", "model.cw"), ("transform model.cw late.csv -o a.npz", "a.npz")],
)
def test_a_disk_without_room_leaves_the_old_file(start, model, command, name):
    Path(name).write_bytes(model)
    process = start(command, "import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (500, 500))")
    assert process.communicate()[1].endswith("File too large.\n")
    assert process.returncode == 1
    assert Path(name).read_bytes() == model
    assert not list(Path().glob(".*.tmp"))


def test_a_pipe_gets_data_and_no_progress(start, run, model):
    expected = run("transform model.cw orders.csv --allow-counted").out
    assert len(expected.splitlines()) == 91
    assert start("transform model.cw orders.csv --allow-counted").communicate() == (expected, "")


def test_a_closed_pipe_ends_quietly(start, model):
    reader, writer = os.pipe()
    os.close(reader)
    process = start("transform model.cw orders.csv --allow-counted", stdout=writer)
    os.close(writer)
    assert process.communicate()[1] == ""


def test_a_terminal_gets_progress_beside_clean_data(start, run, model):
    screen, terminal = os.openpty()
    environment = os.environ | {"TERM": "xterm"}
    process = start(
        "transform model.cw orders.csv --allow-counted", stderr=terminal, env=environment
    )
    os.close(terminal)
    shown = b""
    with suppress(OSError):  # how Linux says that the other side has closed
        while more := os.read(screen, 4096):
            shown += more
    os.close(screen)
    assert b"Writing" in shown and b"90 rows" in shown
    assert process.communicate()[0] == run("transform model.cw orders.csv --allow-counted").out


@pytest.mark.parametrize(
    ("job", "engine"),
    [
        ("--categorical shop --label fraud -o f.parquet", "categorical"),
        ("--text shop -o f.npz", "text"),
    ],
)
def test_a_command_loads_no_library_that_it_does_not_need(start, orders, job, engine):
    prelude = "import atexit, sys; atexit.register(lambda: print(*sys.modules))"
    process = start(f"featurize orders.csv {job}", prelude)
    modules = set(process.communicate()[0].split())
    assert process.returncode == 0 and "numba" in modules
    assert not {"sklearn", "pandas", "joblib", "scipy.sparse", "narwhals"} & modules
    assert not {f"countwise.{e}" for e in {"text", "history", "term_scores"} - {engine}} & modules


def test_times_in_nanoseconds_tell_files_apart_and_are_keys(start):
    rng = np.random.default_rng(0)
    rows = {"shop": rng.integers(0, 50, 300), "y": rng.integers(0, 2, 300)}
    for name, first in (("monday", 17 * 10**17 + 1), ("tuesday", 18 * 10**17 + 1)):
        times = (first + np.arange(300) % 7 * 1001).astype("M8[ns]")
        pq.write_table(pa.table(rows | {"at": times}), f"{name}.parquet")
    command = "build monday.parquet tuesday.parquet --categorical shop --label y -o m.cw"
    assert "differ in a column" in start(command).communicate()[1]
    command = "build monday.parquet --categorical at --label y -o m.cw"
    assert "at: 7 values" in start(command).communicate()[1]


def test_times_may_become_finer_within_a_file(start, write):
    times = [f"2024-01-01 00:00:{i:02}" for i in range(30)] + ["2024-01-01 00:01:00.000000001"]
    write("rows.csv", {"shop": ["a"] * 31, "at": times, "y": [0, 1] * 15 + [0]})
    prelude = "from countwise.io.read import lines, source\n"
    prelude += "lines.BLOCK_BYTES, source.BATCH_ROWS = 99, 9"
    command = "featurize rows.csv --categorical shop --time at --label y --features total -o -"
    out, _ = start(command, prelude).communicate()
    assert [line.split(",")[1] for line in out.split()[1:]] == list(map(str, range(31)))
