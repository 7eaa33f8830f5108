"""A worker: it reads requests, one JSON line each, and runs each in a fresh process of its own.

It never runs a study's code itself. It loads only libraries and sealrun, so that a forked task need
not import them again. Later releases must keep to this wire format, since they drive captured copies.
"""

import ctypes
import errno
import gc
import importlib
import json
import multiprocessing
import os
import shutil
import signal
import sys
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import IO, Any

import psutil

from ..store.errors import Damaged, Refused, StorageError
from . import registry
from .privacy import describe_exception, locked_frames, scrub

# Forking is unsafe on macOS, and impossible on Windows.
START_METHOD = os.environ.get("SEALRUN_START_METHOD") or ("fork" if sys.platform == "linux" else "spawn")
_POLL_SECONDS = 0.2
_PR_SET_PDEATHSIG = 1
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT)


def serve(runner_pid: int, workspace: Path) -> None:
    requests, replies = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    # A study's prints must not land among the replies.
    os.dup2(2, 1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    try:
        runner = psutil.Process(runner_pid)
        for line in requests:
            request = json.loads(line)
            if START_METHOD == "fork":
                _preload(request["preload"])
            replies.write(json.dumps(_supervise(request, workspace, runner, [requests, replies])) + "\n")
            replies.flush()
    except (psutil.NoSuchProcess, BrokenPipeError):
        pass
    # A runner that ends in good order kills us first. This one died, and cannot clean up.
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            child.kill()
    shutil.rmtree(workspace, ignore_errors=True)
    os._exit(1)


def _preload(modules: list[str]) -> None:
    gc.disable()  # Imports make little garbage, and would spend a tenth of their time looking for it.
    for name in modules:
        if name not in sys.modules:
            with suppress(Exception):  # The task that needs it will report why it cannot be imported.
                importlib.import_module(name)
    gc.freeze()  # Else each child's collections would copy every page of these libraries.
    gc.enable()


def _supervise(request: dict[str, Any], workspace: Path, runner: psutil.Process, pipes: list[IO]) -> dict[str, Any]:
    context: Any = multiprocessing.get_context(START_METHOD)
    receiver, sender = context.Pipe(duplex=False)
    inherited = [pipe.fileno() for pipe in pipes] if START_METHOD == "fork" else []
    task = context.Process(target=_perform, args=(request, workspace, sender, inherited))
    task.start()
    sender.close()
    deadline = time.monotonic() + (request["time_limit"] or float("inf"))
    with receiver:
        while not wait([receiver], _POLL_SECONDS) and task.is_alive():
            if not runner.is_running() or runner.status() == psutil.STATUS_ZOMBIE:
                raise psutil.NoSuchProcess(runner.pid)
            if time.monotonic() > deadline:
                return {"status": "time-limit", "message": f"It passed its time limit of {request['time_limit']:g} s."}
        try:
            reply = json.loads(receiver.recv_bytes()) if receiver.poll() else None
        except (EOFError, OSError):
            reply = None
    task.join(1 if reply is None else 0)
    code = task.exitcode
    task.kill()  # It has said all, and threads that it left must not hold it up.
    task.join()
    how = f"was killed by signal {-code}" if code and code < 0 else f"ended with exit code {code}"
    return reply or {"status": "worker-lost", "message": f"Its process {how}, perhaps for lack of memory."}


def _perform(request: dict[str, Any], workspace: Path, sender: Connection, inherited: list[int]) -> None:
    for descriptor in inherited:
        os.close(descriptor)
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if cap := request["memory_cap"]:
            import resource

            threading.stack_size(1 << 20)  # Stacks count against the cap, and a bucket is read by many threads.
            with suppress(ValueError):  # A lower limit is in force already.
                resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
    started, cpu_at_start = time.perf_counter(), time.process_time()
    source = workspace / "source"
    if request["user_code"]:
        # Added only now, so that a user's `random.py` cannot hide a module from the worker itself.
        sys.path.insert(0, str(source))
        registry.allow_user_code(source)
    try:
        module, _, function = request["task"].partition(":")
        value = getattr(importlib.import_module(module), function)(workspace, **request["arguments"])
        reply: dict[str, Any] = {"status": "done", "value": value}
    except BaseException as error:
        reply = _failure(error, workspace)
    reply["usage"] = {
        "cpu_seconds": time.process_time() - cpu_at_start,
        "wall_seconds": time.perf_counter() - started,
        "peak_rss_bytes": _peak_rss(),
    }
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            stream.flush()
    sender.send_bytes(json.dumps(reply).encode())


def _failure(error: BaseException, workspace: Path) -> dict[str, Any]:
    frames = locked_frames(error, workspace)
    reply: dict[str, Any] = {
        "status": "raised",
        "message": describe_exception(error),
        "public": "\n  at ".join([scrub(describe_exception(error)), *frames]),
        "frames": frames,
    }
    if isinstance(error, Damaged):
        return reply | {"status": "damaged", "key": error.key, "message": error.problem}
    if isinstance(error, StorageError):
        return reply | {"status": "storage", "message": str(error)}
    if isinstance(error, OSError) and error.errno in _DISK_FULL:
        return reply | {"status": "storage", "message": f"{error.strerror}."}
    if isinstance(error, MemoryError | KeyboardInterrupt):
        return reply | {"status": "worker-lost", "message": f"Its process met a {type(error).__name__}."}
    if isinstance(error, Refused):
        return reply | {"status": "refused", "message": str(error), "trail": getattr(error, "trail", None)}
    return reply


def _peak_rss() -> int:
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


if __name__ == "__main__":
    serve(int(sys.argv[1]), Path(sys.argv[2]))
