"""Real `dask scheduler` and `dask worker` processes on loopback, each with folders of its own."""

import os
import subprocess
import sys
from contextlib import suppress

import psutil
from distributed import Client
from minio_server import free_port, wait_until

# Even with no dashboard, each process serves health checks over HTTP.
_LOOPBACK_ONLY = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


class Cluster:
    def __init__(self, folder):
        self._folder = folder
        self._processes = []
        port = free_port()
        self.address = f"tcp://127.0.0.1:{port}"
        self.scheduler = self._start("scheduler", ["--port", str(port)], {})
        self._wait_for(self.scheduler, "Scheduler at:")

    def add_workers(self, *variables, threads=1):
        """A worker for each dict of further environment variables. Returns once all have registered."""
        options = [self.address, "--nthreads", str(threads), "--no-nanny", "--memory-limit", "0"]
        workers = [self._start("worker", options, own) for own in variables]
        for worker in workers:
            self._wait_for(worker, "Registered to:")
        return workers

    def remove_workers(self):
        for worker in self._processes[1:]:
            _end(worker)
        with Client(self.address, set_as_default=False) as client:
            wait_until(lambda: not client.nthreads(), "the scheduler has no workers")

    def close(self):
        for process in self._processes:
            _end(process)

    def _start(self, role, options, variables):
        home = self._folder / f"{role}-{len(self._processes)}"
        (home / "tmp").mkdir(parents=True)
        own = {"HOME": str(home), "TMPDIR": str(home / "tmp")}
        with (home / "log").open("wb") as log:
            process = psutil.Popen(
                [sys.executable, "-m", "dask", role, *options, *_LOOPBACK_ONLY],
                cwd=home,
                env=os.environ | own | variables,
                stdout=log,
                stderr=subprocess.STDOUT,
            )
        process.home = home
        self._processes.append(process)
        return process

    def _wait_for(self, process, words):
        log = process.home / "log"
        wait_until(lambda: words in log.read_text() or process.poll() is not None, f"Dask logs {words!r}")
        assert words in log.read_text(), log.read_text()


def _end(process):
    with suppress(psutil.NoSuchProcess):
        process.kill()
    process.wait()
