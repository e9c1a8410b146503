"""A throwaway server, made from what test/lib/scratch.sh has set up."""

import os
import shutil
import subprocess
import tempfile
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
statement_timeout = '120s'
weir.reject_retention = '24000d'
"""

CUSTOM = Path("test/oracle/custom.sql")
TROUBLE = ("TRAP:", "PANIC:", "WARNING:", "terminated by signal")


class Server:
    def __init__(self) -> None:
        self.home = Path(tempfile.mkdtemp())
        self.data = self.home / "data"
        self.log = self.home / "log"
        self.user = os.environ["WEIR_SERVER_USER"] if os.geteuid() == 0 else None
        self.logged = 0
        self.reset()

    def control(self, *arguments: str) -> None:
        command = ["pg_ctl", "-s", "-w", "-D", str(self.data), "-l", str(self.log), *arguments]
        subprocess.run(command, user=self.user, cwd="/", check=False, capture_output=True)

    def connect(self) -> None:
        self.connection = psycopg.connect(
            host=str(self.home), user="postgres", autocommit=True, prepare_threshold=None
        )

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
        self.control("start")
        self.connect()
        self.run("CREATE EXTENSION weir")
        self.run(CUSTOM.read_text())
        self.trouble()

    def stop(self) -> None:
        self.control("stop", "-m", "immediate")

    def restart(self, mode: str) -> None:
        self.connection.close()
        self.control("restart", "-m", mode)
        self.connect()

    def run(self, sql: str) -> list[tuple[Any, ...]]:
        cursor = self.connection.execute(sql.encode())
        return cursor.fetchall() if cursor.description else []

    def trouble(self) -> list[str]:
        """The alarming lines that were logged since the last call."""
        with self.log.open(errors="replace") as log:
            log.seek(self.logged)
            lines = log.read().splitlines()
            self.logged = log.tell()
        return [line for line in lines if any(sign in line for sign in TROUBLE)]
