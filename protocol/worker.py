"""Starting, asking and stopping worker processes."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from ..store.errors import Damaged, Refused, StorageError
from .settings import BadSetting

_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMEXPR_NUM_THREADS",
)
_FIXED_ENVIRONMENT = dict.fromkeys(_THREAD_VARIABLES, "1") | {
    "PYTHONHASHSEED": "0",
    "PYTHONUTF8": "1",
    "PYDANTIC_DISABLE_PLUGINS": "__all__",
    # glibc would hand each large array back to the kernel, and fault it in again for the next.
    "MALLOC_MMAP_THRESHOLD_": str(1 << 30),
    "MALLOC_TRIM_THRESHOLD_": str(1 << 30),
    "MALLOC_ARENA_MAX": "1",
}
_NOT_INHERITED = ("PYTHONOPTIMIZE", "PYTHONWARNINGS", "PYTHONINSPECT", "PYTHONDONTWRITEBYTECODE")


@dataclass(frozen=True)
class Reply:
    status: Literal["done", "raised", "refused", "damaged", "storage", "time-limit", "worker-lost"]
    value: Any = None
    message: str = ""
    public: str = ""
    """The failure with its traceback, fit to be published."""
    frames: list[str] = field(default_factory=list)
    key: str = ""
    trail: list[str] | None = None
    usage: dict[str, Any] | None = None

    def result(self, doing: str) -> Any:
        """The task's value, or its failure raised again in this process."""
        match self.status:
            case "done":
                return self.value
            case "refused":
                raise Refused(self.message) if self.trail is None else BadSetting(self.message, self.trail)
            case "damaged":
                raise Damaged(self.key, self.message)
            case "storage":
                raise StorageError(self.message)
        own = [frame for frame in self.frames if not frame.startswith("sealrun/")] or self.frames
        where = f" ({own[0]})" if own else ""
        raise Refused(f"Could not {doing}. {self.message}{where}")


class Worker:
    """One process, in a session of its own: Ctrl-C reaches only the runner, which then stops it."""

    def __init__(self, workspace: Path) -> None:
        inherited = [os.path.abspath(p) for p in os.environ.get("PYTHONPATH", "").split(os.pathsep) if p]  # noqa: PTH100
        # The locked `sealrun`, if the workspace has one, hides the installed one.
        search_path = os.pathsep.join([str(workspace / "own"), *inherited])
        environment = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "sealrun.protocol.worker_process", str(os.getpid()), str(workspace)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=workspace / "source",
            env=environment | _FIXED_ENVIRONMENT | {"PYTHONPATH": search_path},
            start_new_session=True,
        )

    def ask(self, request: dict[str, Any]) -> Reply:
        assert self._process.stdin and self._process.stdout
        try:
            self._process.stdin.write(json.dumps(request).encode() + b"\n")
            self._process.stdin.flush()
            return Reply(**json.loads(self._process.stdout.readline()))
        except (OSError, ValueError):
            return Reply("worker-lost", message="Its worker ended unexpectedly.")

    def kill(self) -> None:
        """End it and all that it started. Safe from any thread."""
        if self._process.returncode is not None:
            return
        if sys.platform == "win32":
            subprocess.run(["taskkill", "/F", "/T", "/PID", str(self._process.pid)], capture_output=True, check=False)
        else:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def close(self) -> None:
        self.kill()
        with suppress(OSError), self._process:
            pass
