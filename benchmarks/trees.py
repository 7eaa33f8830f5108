"""Folders of incompressible files, and the commands that are timed on them."""

import os
import shutil
import tempfile
from pathlib import Path

import numpy as np

from .timing import SEALRUN, timed


def make_tree(folder, files, total_bytes):
    """Sizes vary a hundredfold, as in a folder of results."""
    rng = np.random.default_rng(0)
    sizes = 10 ** rng.uniform(0, 2, files)
    for number, size in enumerate((sizes * total_bytes / sizes.sum()).astype(int)):
        path = folder / f"{number // 100:03}" / f"{number}.bin"
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            for start in range(0, size, 1 << 26):
                file.write(rng.bytes(min(1 << 26, size - start)))
    return folder


def clear(*folders):
    """Also flushes, so that no contender pays for another's writes."""
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)
    os.sync()


def set_aside(*folders):
    """Frees the names without deleting: ext4 is slow to make files just after as many were deleted."""
    for folder in filter(Path.exists, folders):
        folder.rename(tempfile.mkdtemp(dir=folder.parent))
    os.sync()


def time_import(tree, store):
    set_aside(store)
    return timed(SEALRUN, "import", tree, store)


def time_check(store):
    return timed(SEALRUN, "verify", store, "--bytes-only")
