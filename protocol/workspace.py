"""A private temporary folder with the code and data that tasks use, and the workers that run them.

own/sealrun/...   sealrun as locked; absent when the installed one is to be used
source/...        the user's locked files, and each task's working folder
inputs/DIGEST     input files, and the raw values of input arrays
lock.json
"""

import shutil
import tempfile
import threading
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

from ..store.errors import Damaged
from ..store.manifest import encode
from ..store.names import inside
from ..store.refs import Blob
from ..store.store import Store
from .environment import users_imports, worth_preloading
from .records import LOCK_KEY, Lock
from .sources import OWN
from .worker import Reply, Worker


def input_file(workspace: Path, digest: str) -> Path:
    return workspace / "inputs" / digest


def lock_in(workspace: Path) -> Lock:
    return Lock.model_validate_json((workspace / LOCK_KEY).read_bytes())


class Workspace:
    def __init__(self, memory_cap_bytes: int | None = None) -> None:
        """On Linux, a task that allocates more than the cap gets a MemoryError."""
        self._memory_cap_bytes = memory_cap_bytes
        self.folder = Path(tempfile.mkdtemp(prefix="sealrun-")).resolve()
        for name in ("own", "source", "inputs"):
            (self.folder / name).mkdir()
        self.preload: set[str] = set()
        self.stopped = False
        self._has_user_code = False
        self._idle: list[Worker] = []
        self._busy: set[Worker] = set()
        self._guard = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def add_sources(self, sources: Mapping[str, bytes]) -> None:
        """Whatever is added here may be executed: the caller has settled that it is trusted."""
        self.preload.update(worth_preloading(users_imports(sources)))
        for path, data in sources.items():
            file = inside(self.folder / ("own" if path.startswith(OWN) else "source"), path)
            self._has_user_code |= not path.startswith(OWN)
            if not file.exists():
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(data)
            elif file.read_bytes() != data:
                raise Damaged(path, "is not the same in the store as in the worker's folder")

    def add_stored_sources(self, store: Store, lock: Lock, paths: Iterable[str]) -> None:
        paths = list(paths)
        files = store.map_small_reads(lambda path: store.read(lock.sources[path].blob), paths)
        self.add_sources(dict(zip(paths, files, strict=True)))

    def add_stored_inputs(self, store: Store, lock: Lock) -> None:
        """Check and unpack each input once, so that every job can map it instead of reading the store."""
        for inputs in lock.inputs.values():
            files = {file.sha256: file.blob for file in inputs.files.values()}
            for digest, ref in (files | {ref.digest: ref for ref in inputs.arrays.values()}).items():
                if not (path := input_file(self.folder, digest)).exists():
                    with path.open("wb") as target:
                        target.writelines(store.stream(ref) if isinstance(ref, Blob) else [store.read_array(ref).data])

    def set_lock(self, lock: Lock) -> None:
        (self.folder / LOCK_KEY).write_bytes(encode(lock))

    def ask(self, task: str, time_limit: float | None = None, **arguments: Any) -> Reply:
        """Run `module:function` of sealrun in a fresh process. Each calling thread gets a worker."""
        with self._guard:
            if self.stopped:
                return Reply("worker-lost", message="The run was stopped.")
            worker = self._idle.pop() if self._idle else Worker(self.folder)
            self._busy.add(worker)
        reusable = False
        try:
            request = {"task": f"sealrun.{task}", "arguments": arguments, "time_limit": time_limit}
            preload = [f"sealrun.{task.partition(':')[0]}", *sorted(self.preload)]
            request |= {"preload": preload, "user_code": self._has_user_code, "memory_cap": self._memory_cap_bytes}
            reply = worker.ask(request)
            reusable = reply.status not in ("time-limit", "worker-lost")
            return reply
        finally:
            with self._guard:
                self._busy.remove(worker)
                if reusable and not self.stopped:
                    self._idle.append(worker)
                else:
                    worker.close()

    def stop(self) -> None:
        """Kill every worker now. Tasks under way return as lost."""
        with self._guard:
            self.stopped = True
            for worker in self._busy:
                worker.kill()
            while self._idle:
                self._idle.pop().close()

    def close(self) -> None:
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)
