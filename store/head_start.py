"""Checking a folder's objects on a spare core, while a command is still importing and reading manifests.

An object is named by its digest, so it can be checked before anything is known to need it. The helper
only vouches: whatever it did not reach, or found damaged, is left to the audit proper.
"""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Self

from . import limits
from .addresses import OBJECTS, digest_of, object_identity, object_key
from .errors import Damaged
from .local import LocalBackend


class HeadStart:
    def __init__(self, location: str) -> None:
        self._helper = None
        if "://" not in location and Path(location).is_dir() and (os.cpu_count() or 1) > 1:
            with suppress(OSError):
                self._helper = subprocess.Popen(
                    [sys.executable, "-P", "-m", __name__, location],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                    text=True,
                    pipesize=limits.MIB,
                )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> list[str]:
        """The identities of the objects that have been found intact."""
        helper, self._helper = self._helper, None
        if not helper:
            return []
        helper.kill()
        return helper.communicate()[0].split("\n")[:-1]


def _vouch_for_objects(backend: LocalBackend) -> None:
    for key in backend.keys(OBJECTS):
        with suppress(Damaged):
            data = backend.read(key, limits.OBJECT_BYTES)
            if data is not None and key == object_key(digest := digest_of(data)):
                os.write(1, f"{object_identity(digest, len(data))}\n".encode())


if __name__ == "__main__":
    _vouch_for_objects(LocalBackend(Path(sys.argv[1])))
