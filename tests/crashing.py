"""Stopping real runs, and checking what is left. `benchmarks.crashes` runs every point; the tests a seeded part."""

import os
import signal
import subprocess
import time

import psutil
from support import SEALRUN, results_digests, snapshot

from sealrun.api import run, status, verify

# Loaded by the runner and by every worker. It kills the runner and itself at the n-th write of them all.
_SITECUSTOMIZE = """
import fcntl, os, signal
from pathlib import Path

if "CRASH_COUNTER" in os.environ:
    os.environ.setdefault("CRASH_RUNNER", str(os.getpid()))
    link = os.link

    def link_or_crash(source, target):
        with open(os.environ["CRASH_COUNTER"], "a") as counter:
            fcntl.flock(counter, fcntl.LOCK_EX)
            if counter.seek(0, 2) >= int(os.environ["CRASH_AT"]):
                for pid in (int(os.environ["CRASH_RUNNER"]), os.getpid()):
                    try:
                        os.kill(pid, signal.SIGKILL)
                    except ProcessLookupError:
                        pass
            link(source, target)
            counter.write(".")  # Not reached by a job that lost the race for an array that two jobs share.

    os.link = link_or_crash
"""
CHOICES = {"methods": ["sgd", "er"], "seeds": [1]}


def start(store, protocol, *options, **environment):
    command = [SEALRUN, "run", store, "--protocol", protocol, *(options or ("--methods", "sgd,er", "--seeds", "1"))]
    return subprocess.Popen(command, env=os.environ | environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def run_until_write(store, protocol, number):
    """Returns how many writes were made."""
    hooks = store.with_name(f"{store.name}-hooks")
    hooks.mkdir()
    (hooks / "sitecustomize.py").write_text(_SITECUSTOMIZE)
    path = os.pathsep.join(filter(None, [str(hooks), os.environ.get("PYTHONPATH")]))
    start(
        store, protocol, PYTHONPATH=path, CRASH_COUNTER=str(hooks / "count"), CRASH_AT=str(number), MARK=str(store)
    ).wait()
    wait_for_no_workers(store)
    return (hooks / "count").stat().st_size


def run_until_killed(store, protocol, seconds_after_first_write):
    process = start(store, protocol, MARK=str(store))
    wait_until(store.exists)
    time.sleep(seconds_after_first_write)
    process.send_signal(signal.SIGKILL)
    process.wait()
    wait_for_no_workers(store)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def wait_for_no_workers(store):
    """Every process of a run inherits MARK."""
    wait_until(
        lambda: not any((p.info["environ"] or {}).get("MARK") == str(store) for p in psutil.process_iter(["environ"]))
    )


def assert_survived(store, protocol, undisturbed):
    recorded = {path: data for path, data in snapshot(store).items() if not path.startswith(".staging")}
    if "seal.json" not in recorded:
        if recorded:
            assert verify(store).summary == "NOT VERIFIED: unfinished"
        run(store, protocol, resume=True, **CHOICES)
    assert recorded.items() <= snapshot(store).items()
    digests = results_digests(status(store))
    assert len(digests) == 2
    assert digests.items() <= results_digests(status(undisturbed)).items()
    assert verify(store).exit_code == 0
