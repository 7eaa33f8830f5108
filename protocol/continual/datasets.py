"""From data files to a dataset's locked inputs. `verify` does the same again from the stored archives."""

import re
from collections.abc import Iterable, Mapping
from itertools import pairwise
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from ...store import limits
from ...store.errors import Refused
from ...store.names import as_segment
from ..records import ARCHIVES
from ..settings import fold
from ..study import Places, Prepared
from .delimited import parse_csv
from .idx import is_idx, parse_idx
from .npz import ZIP_MAGIC, parse_npz
from .official import FILE_NAMES, OFFICIAL, Found, archive_name, obtain, recognise
from .partition import format_ids, hold_out, partition, partition_name
from .settings import MAX_CLASSES, DatasetFacts, DatasetSettings

# Squares of larger values overflow float32.
_LARGEST_FEATURE = 1e16


class Split(NamedTuple):
    images: np.ndarray
    labels: np.ndarray
    source: str
    columns: list[str] | None = None


def prepare_dataset(settings: DatasetSettings, on_test: bool, places: Places) -> Prepared:
    """With `on_test` false, no test file is opened."""
    if settings.use:
        found = obtain(settings.use, _roles(FILE_NAMES, on_test), places)
        archives = {ARCHIVES + archive_name(role, file.data): file.data for role, file in found.items()}
        derived = _from_official(settings, found)
    else:
        archives = {}
        for role in _roles(settings.files(), on_test):
            file = places.find(settings.files()[role])
            if file.stat().st_size > limits.ARRAY_BYTES:
                raise Refused(f"{file} is over the limit of {limits.ARRAY_BYTES >> 20} MiB for a data file.")
            archives[_own_archive(settings, role)] = file.read_bytes()
        derived = derive_inputs(settings, on_test, archives)
    return Prepared({**archives, **derived.inputs}, derived.facts)


def derive_inputs(settings: DatasetSettings, on_test: bool, archives: Mapping[str, Any]) -> Prepared:
    """The arrays, partition files and facts that these archives give."""
    if settings.use:
        found = {}
        for role in _roles(FILE_NAMES, on_test):
            name = next((n for n in archives if n.startswith(ARCHIVES + FILE_NAMES[role])), None)
            if not (name and (match := recognise(OFFICIAL[settings.use], [role], archives[name], name))):
                raise Refused(f"{name or FILE_NAMES[role]} is not the official file of {settings.use}.")
            found[role] = match[1]
        return _from_official(settings, found)
    train, test = _read_split(settings, archives, "train", "train"), None
    assert train
    if on_test and not settings.test_per_class:
        test = _read_split(settings, archives, "test" if settings.test else "train", "test")
        if test is None:
            raise Refused(f"{train.source} has no test data. Give a `test` file, or set `test_per_class`.")
    return _from_splits(settings, on_test, train, test, None)


def _roles(roles: Mapping[str, str], on_test: bool) -> list[str]:
    return [role for role in roles if on_test or role.startswith("train")]


def _own_archive(settings: DatasetSettings, role: str) -> str:
    return f"{ARCHIVES}{role}/{as_segment(_file_name(settings, role))}"


def _file_name(settings: DatasetSettings, role: str) -> str:
    return PurePosixPath(settings.files()[role].replace("\\", "/")).name


def _from_official(settings: DatasetSettings, found: Mapping[str, Found]) -> Prepared:
    train, test = (
        Split(found[split].values, found[f"{split}_labels"].values, FILE_NAMES[split]) if split in found else None
        for split in ("train", "test")
    )
    assert train and settings.use
    return _from_splits(settings, test is not None, train, test, list(OFFICIAL[settings.use].classes))


def _read_split(settings: DatasetSettings, archives: Mapping[str, Any], role: str, split: str) -> Split | None:
    """`split` from the file in `role`. Only an .npz file can hold both."""
    data, name = archives[_own_archive(settings, role)], _file_name(settings, role)
    if data.startswith(ZIP_MAGIC):
        arrays = parse_npz(data, name, split, alone=role == split)
        return arrays and Split(*arrays, name)
    if role != split:
        return None
    if not is_idx(data, name):
        features, labels, columns = parse_csv(data, name, settings.label, settings.ignore)
        return Split(features, labels, name, columns)
    if (labels_role := f"{role}_labels") not in settings.files():
        raise Refused(f"{name} is an IDX file, which has no labels. Give their file as `{labels_role}`.")
    labels = parse_idx(archives[_own_archive(settings, labels_role)], _file_name(settings, labels_role))
    return Split(parse_idx(data, name), labels, name)


def _from_splits(
    settings: DatasetSettings, on_test: bool, train: Split, test: Split | None, class_names: list[str] | None
) -> Prepared:
    splits = [train, _with_columns_of(train, test)] if test else [train]
    images, (classes, labels) = _as_features(splits), _as_classes(splits)
    classes = class_names or classes
    if settings.test_per_class:
        held = hold_out(labels[0], classes, settings.test_per_class)
        images, labels = ([values[0][~held], values[0][held]] for values in (images, labels))
    ids = partition(labels[0], classes, settings.calibration_per_class, settings.validation_per_class)
    inputs: dict[str, Any] = {partition_name(part): format_ids(rows) for part, rows in ids.items()}
    inputs |= {"train/images": images[0], "train/labels": labels[0]}
    if on_test:
        inputs |= {"test/images": images[1], "test/labels": labels[1]}
        evaluated, evaluated_labels, seen = images[1], labels[1], range(len(images[0]))
    elif not settings.validation_per_class:
        raise Refused('evaluate_on = "validation" needs validation images. Raise validation_per_class.')
    else:
        evaluated, evaluated_labels = images[0][ids["validation"]], labels[0][ids["validation"]]
        seen = [*ids["fitting"].tolist(), *ids["calibration"].tolist()]
    # From the fitting images alone, so that calibration stays independent of the learner.
    fitting = ids["fitting"]
    scale = settings.scale or max(
        float(images[0].max(axis=1)[fitting].max()), -float(images[0].min(axis=1)[fitting].min())
    )
    if not scale:
        raise Refused(f"Every feature in {train.source} is 0, so there is nothing to learn.")
    facts = DatasetFacts(
        classes=classes,
        image_shape=list(train.images.shape[1:]) or [1],
        dtype="uint8" if images[0].dtype == np.uint8 else "float32",
        scale=scale,
        fitting_sizes=np.bincount(labels[0][ids["fitting"]]).tolist(),
        evaluation_sizes=np.bincount(evaluated_labels).tolist(),
        overlap=_overlap(evaluated, images[0], seen),
    )
    return Prepared(inputs, facts.model_dump())


def _overlap(evaluated: np.ndarray, training: np.ndarray, rows: Iterable[int]) -> int:
    candidates = {image.tobytes() for image in evaluated}
    shared = candidates.intersection(training[row].tobytes() for row in rows)
    return sum(image.tobytes() in shared for image in evaluated) if shared else 0


def _with_columns_of(train: Split, test: Split) -> Split:
    """CSV columns are matched by name, not by position."""
    if train.columns is None or test.columns is None:
        return test
    ours, theirs = ({fold(column): at for at, column in enumerate(split.columns or ())} for split in (train, test))
    if only_one := sorted(ours.keys() ^ theirs.keys()):
        raise Refused(f"The column {only_one[0]!r} is in only one of {train.source} and {test.source}.")
    return test._replace(images=test.images[:, [theirs[column] for column in ours]])


def _as_features(splits: list[Split]) -> list[np.ndarray]:
    """(n, features): bytes if that loses nothing, else float32."""
    flat = []
    for images, labels, source, _ in splits:
        if images.dtype.kind not in "biuf" or not images.ndim:
            raise Refused(f"The images in {source} are {images.dtype} {images.shape}, and must be rows of numbers.")
        if labels.size != len(images) or labels.ndim == 0:
            raise Refused(
                f"{source} has {len(images):,} images, and labels of shape {labels.shape}. Give one label each."
            )
        flat.append(images.reshape(len(images), -1))
        if flat[-1].shape[1] != flat[0].shape[1]:
            raise Refused(
                f"Images have {flat[0].shape[1]} features in {splits[0].source}, and {flat[-1].shape[1]} in {source}."
            )
        if (
            images.dtype != np.uint8
            and not (usable := (np.abs(flat[-1]) <= np.float64(_LARGEST_FEATURE)).all(axis=1)).all()
        ):
            raise Refused(
                f"Image {usable.argmin()} (from 0) in {source} has NaN, or a value beyond ±1e16. Mend or remove it."
            )
    # A float array stays float. CSV has no types, so there the values decide.
    may_be_bytes = all(split.columns or split.images.dtype.kind != "f" for split in splits)
    if may_be_bytes and all(map(_fits_bytes, flat)):
        return [values.astype(np.uint8, order="C", copy=False) for values in flat]
    return [values.astype(np.float32, order="C", copy=False) for values in flat]


def _fits_bytes(values: np.ndarray) -> bool:
    if values.dtype == np.uint8:
        return True
    return bool(values.min() >= 0 and values.max() <= 255) and np.array_equal(values.astype(np.uint8), values)


def _as_classes(splits: list[Split]) -> tuple[list[str], list[np.ndarray]]:
    """The class names, numbers by value and text by letter, and each split's labels as positions in them."""
    named = []
    for split in splits:
        if split.labels.dtype.kind not in "biufSU":
            raise Refused(f"The labels in {split.source} are {split.labels.dtype}. Use whole numbers or text.")
        distinct, positions = np.unique(split.labels.ravel(), return_inverse=True)
        if len(distinct) > MAX_CLASSES:
            raise Refused(
                f"{split.source} has {len(distinct):,} different labels; the limit is {MAX_CLASSES:,} classes."
            )
        named.append(([_class_name(value, split.source) for value in distinct.tolist()], positions))
    classes = sorted({name for names, _ in named for name in names}, key=_class_order)
    for one, other in pairwise(classes):
        if one.casefold() == other.casefold():
            raise Refused(f"The labels {one!r} and {other!r} differ only in letter case. Spell each class one way.")
    for split, (names, _) in zip(splits, named, strict=True):
        if missing := [name for name in classes if name not in names]:
            raise Refused(
                f"The class {missing[0]!r} has no image in {split.source}. Every class needs some in each split."
            )
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise Refused(f"{splits[0].source} has {len(classes)} class. Check that the right column holds the labels.")
    dtype = np.min_scalar_type(len(classes) - 1)
    return classes, [np.array(list(map(classes.index, names)), dtype)[positions] for names, positions in named]


def _class_name(value: Any, source: str) -> str:
    text = (value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)).strip()
    if not text or text.lower() == "nan":
        raise Refused(f"A label in {source} is empty or NaN. Label or remove that image.")
    # A spreadsheet may save the class 3 as 3.0.
    return whole[1] if (whole := re.fullmatch(r"(-?\d+)[.,]0+", text)) else text


def _class_order(name: str) -> tuple[bool, int, str, str]:
    is_number = re.fullmatch(r"-?\d{1,18}", name, re.ASCII) is not None
    return not is_number, int(name) if is_number else 0, name.casefold(), name
