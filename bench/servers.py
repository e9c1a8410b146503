"""Further throwaway servers, and the CPU time that a server has used."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psycopg
from measure import Bench, Cost, Stopwatch, process_seconds, read_if_alive


def cpu_seconds(directory: str) -> float:
    """Of the postmaster that has its socket there, and of all its children, living or not."""
    postmaster = Path(directory, "data/postmaster.pid").read_text().split()[0]
    seconds = 0.0
    for process in Path("/proc").glob("[0-9]*"):
        fields = read_if_alive(process / "stat").rpartition(")")[2].split()
        if fields and postmaster in (process.name, fields[1]):
            seconds += process_seconds(process)
            seconds += sum(map(int, fields[13:15])) / os.sysconf("SC_CLK_TCK")
    return seconds


def replay(bench: Bench, name: str, creation: str) -> Cost:
    """What a new view takes over the events that its streams retain."""
    bench.sql(f"DROP TABLE IF EXISTS {name}")
    bench.flush()
    bench.sql("CHECKPOINT")
    before = cpu_seconds(bench.connection.info.host)
    watch = Stopwatch()
    bench.sql(creation)
    bench.flush()
    return Cost(watch.seconds(), cpu_seconds(bench.connection.info.host) - before)


def restart(directory: str) -> None:
    """Returns when the server that has its socket there takes connections again."""
    script = '. test/lib/scratch.sh; as_server pg_ctl restart -s -m fast -D "$1/data" -l "$1/log"'
    subprocess.run(["bash", "-ec", script, "-", directory], check=True)


@contextmanager
def scratch_server(
    name: str, *settings: str, programs: str = ""
) -> Iterator["psycopg.Connection[Any]"]:
    """Of the installation whose programs are in that directory, or of the working tree."""
    path = os.pathsep.join(filter(None, [programs, os.environ["PATH"]]))

    def call(script: str) -> None:
        command = ["bash", "-ec", f". test/lib/scratch.sh; {script}", "-", name, *settings]
        subprocess.run(command, check=True, env=os.environ | {"PATH": path})

    call('scratch_start "$@"')
    try:
        host = f"{os.environ['TMPDIR']}/{name}"
        with psycopg.connect(host=host, autocommit=True, prepare_threshold=None) as connection:
            connection.execute("CREATE EXTENSION weir")
            yield connection
    finally:
        call('PGHOST=$TMPDIR/$1; scratch_stop; rm -r "$PGHOST"')
