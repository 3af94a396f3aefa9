import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def postgresql():
    """A server of our own on a Unix socket. Only outside CI may a missing one skip the tests."""
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
    if not any(found) and not os.environ.get("CI"):
        pytest.skip("PostgreSQL is not installed")
    import psycopg

    programs, user = Path(next(filter(None, found))).parent, "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:  # a short path, as a socket needs
        if user:  # PostgreSQL does not run as root
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [programs / program, "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "--no-sync", "--auth=trust", "--username=test", "-E", "UTF8", "--locale=C")
        run("pg_ctl", "start", "--wait", "-l", "log", "-o", f"-F -h '' -k {folder}")
        try:
            with psycopg.connect(
                host=folder, user="test", dbname="postgres", autocommit=True
            ) as db:
                yield db
        finally:
            run("pg_ctl", "stop", "--mode=immediate")


@pytest.fixture(params=["duckdb", "postgresql"])
def database(request):
    if request.param == "postgresql":
        return request.getfixturevalue("postgresql")
    import duckdb

    return duckdb.connect()
