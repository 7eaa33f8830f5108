"""The captures that earlier releases made. See frozen/README.md."""

import sys
import tarfile
from functools import partial

import pytest
from support import REPOSITORY

FOLDER = REPOSITORY / "tests" / "frozen"
# With these, any x86-64 processor that has AVX2 computes the frozen bits again.
ARITHMETIC = {
    "OPENBLAS_CORETYPE": "Haswell",
    "OPENBLAS_L2_SIZE": "512",
    "NPY_ENABLE_CPU_FEATURES": "X86_V3",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_CBWR": "COMPATIBLE",
}
same_python = pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="To these locks, another Python is drift.")


def unpack_release(number, folder):
    with tarfile.open(FOLDER / f"release-{number}.tar.xz") as archive:
        archive.extractall(folder, filter="data")


unpack_release_1, unpack_release_2 = (partial(unpack_release, number) for number in (1, 2))
