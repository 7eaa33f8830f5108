"""Images and labels from a NumPy .npz file. Nothing is ever unpickled."""

import io
import math
import tokenize
import warnings
import zipfile
import zlib
from collections.abc import Sequence

import numpy as np

from ...store import limits
from ...store.errors import Refused
from ..settings import find_name

ZIP_MAGIC = b"PK"
_IMAGES, _LABELS = ("x", "images", "data", "features"), ("y", "labels", "target", "label", "targets")
_UNREADABLE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, NotImplementedError, RuntimeError),
    *(ValueError, TypeError, SyntaxError, tokenize.TokenError),
)


def parse_npz(data: bytes, name: str, split: str, alone: bool) -> tuple[np.ndarray, np.ndarray] | None:
    """The arrays named like `x_train` or `train_images`; or, if the split is `alone` here, like `x`.

    None if the file has no images for a split that it need not hold.
    """
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
            images, labels = (_find(list(members), words, split, alone) for words in (_IMAGES, _LABELS))
            if images is None and not alone:
                return None
            if images is None or labels is None:
                raise Refused(
                    f"{name} has the arrays {', '.join(list(members)[:12]) or '(none)'}. "
                    f"Name them x_{split} and y_{split}, or x and y."
                )
            return _read(archive, members[images], name), _read(archive, members[labels], name)
    except _UNREADABLE:
        raise Refused(f"{name} is not a whole .npz file. Save it again with numpy.savez.") from None


def _find(keys: Sequence[str], words: Sequence[str], split: str, alone: bool) -> str | None:
    names = [spelling for word in words for spelling in (f"{word}_{split}", f"{split}_{word}")]
    return next((key for name in [*names, *(words if alone else ())] if (key := find_name(name, keys))), None)


def _read(archive: zipfile.ZipFile, member: zipfile.ZipInfo, name: str) -> np.ndarray:
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise NotImplementedError
    formats = np.lib.format
    with archive.open(member) as file, warnings.catch_warnings(action="ignore"):
        read_header = (
            formats.read_array_header_1_0 if formats.read_magic(file) == (1, 0) else formats.read_array_header_2_0
        )
        shape, _, dtype = read_header(file)
        if dtype.hasobject:
            raise Refused(f"{member.filename} in {name} needs pickle. Save text labels with .astype(str).")
        if not 0 < math.prod(shape) * dtype.itemsize <= limits.ARRAY_BYTES:
            raise Refused(f"{member.filename} in {name} is empty, or over the limit of {limits.ARRAY_BYTES >> 20} MiB.")
        file.seek(0)
        return formats.read_array(file, allow_pickle=False)
