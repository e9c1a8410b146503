"""A throwaway server, made from what test/lib/scratch.sh has set up."""

import os
import shutil
import subprocess
import tempfile
from itertools import pairwise
from pathlib import Path
from typing import Any

import psycopg

SETTINGS = """
listen_addresses = ''
shared_preload_libraries = 'weir'
timezone = 'UTC'
fsync = off
full_page_writes = off
jit = off
restart_after_crash = off
max_locks_per_transaction = 1024
max_prepared_transactions = 10
statement_timeout = '120s'
weir.reject_retention = '24000d'
"""

CUSTOM = Path("test/oracle/custom.sql")
TROUBLE = ("TRAP:", "PANIC:", "WARNING:", "terminated by signal")
IN_SHARE = "a share of continuous view"  # the leader would hide such an error, by doing it again
EXPECTED = "are waiting for ALTER EXTENSION weir UPDATE"


def install(commit: str) -> str:
    """Builds a commit into a PostgreSQL of its own, and returns the path of its pg_ctl."""
    command = ["test/install", tempfile.mkdtemp(), commit]
    return f"{subprocess.check_output(command, text=True).strip()}/pg_ctl"


class Server:
    """It has the working tree's Weir, or after each reset that of the given commit."""

    def __init__(self, commit: str | None) -> None:
        self.commit = commit
        self.first_pg_ctl = self.pg_ctl = install(commit) if commit else "pg_ctl"
        self.home = Path(tempfile.mkdtemp())
        self.data = self.home / "data"
        self.log = self.home / "log"
        self.user = os.environ["WEIR_SERVER_USER"] if os.geteuid() == 0 else None
        self.logged = 0
        self.reset()
        self.release = self.current_release()

    def control(self, *arguments: str) -> None:
        command = [self.pg_ctl, "-s", "-w", "-D", str(self.data), "-l", str(self.log), *arguments]
        subprocess.run(command, user=self.user, cwd="/", check=False, capture_output=True)

    def session(self) -> psycopg.Connection[Any]:
        return psycopg.connect(
            host=str(self.home), user="postgres", autocommit=True, prepare_threshold=None
        )

    def start(self) -> None:
        self.control("start")
        self.connection = self.session()

    def reset(self) -> None:
        """Starts over from an empty data directory."""
        self.stop()
        shutil.rmtree(self.data, ignore_errors=True)
        shutil.copytree(os.environ["WEIR_TEMPLATE"], self.data)
        self.data.chmod(0o700)
        with (self.data / "postgresql.conf").open("a") as configuration:
            configuration.write(f"{SETTINGS}unix_socket_directories = '{self.home}'\n")
        if self.user is not None:
            subprocess.run(["chown", "-R", self.user, str(self.home)], check=True)
        self.pg_ctl = self.first_pg_ctl
        self.start()
        self.run("CREATE EXTENSION weir")
        self.run(CUSTOM.read_text())
        self.trouble()

    def use_working_tree(self) -> None:
        """From the next restart on."""
        self.pg_ctl = "pg_ctl"

    def stop(self, mode: str = "immediate") -> None:
        self.control("stop", "-m", mode)

    def restart(self, mode: str) -> None:
        self.connection.close()
        self.stop(mode)
        self.start()

    def run(self, sql: str) -> list[tuple[Any, ...]]:
        cursor = self.connection.execute(sql.encode())
        return cursor.fetchall() if cursor.description else []

    def current_release(self) -> str:
        return str(self.run("SELECT extversion FROM pg_extension WHERE extname = 'weir'")[0][0])

    def trouble(self) -> list[str]:
        """The alarming lines that were logged since the last call."""
        with self.log.open(errors="replace") as log:
            log.seek(self.logged)
            lines = log.read().splitlines()
            self.logged = log.tell()
        lines = [line for line in lines if self.commit is None or EXPECTED not in line]
        return [line for line in lines if any(sign in line for sign in TROUBLE)] + [
            line for line, context in pairwise(lines) if "ERROR:" in line and IN_SHARE in context
        ]
