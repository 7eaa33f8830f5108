"""Users' data, as people really save it."""

import gzip
import io
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sealrun.api import Places, Refused
from sealrun.protocol.continual.datasets import prepare_dataset
from sealrun.protocol.continual.delimited import parse_csv
from sealrun.protocol.continual.idx import format_idx, parse_idx
from sealrun.protocol.continual.npz import parse_npz
from sealrun.protocol.continual.settings import DatasetSettings

CLEAN = "label,width,height\ncat,1.5,2\ndog,0.25,-4\ncat,3,1000\ndog,7,8\n"
VALUES = [[1.5, 2], [0.25, -4], [3, 1000], [7, 8]]
X, Y = np.arange(24, dtype=np.uint8).reshape(4, 2, 3), np.array([0, 1, 0, 1], np.uint8)


def npz(**arrays):
    file = io.BytesIO()
    np.savez(file, **arrays)
    return file.getvalue()


@pytest.fixture
def prepare(tmp_path):
    def from_files(**given):
        for role, data in given.items():
            if isinstance(data, bytes):
                (tmp_path / role).write_bytes(data)
        fields = {key: key if isinstance(value, bytes) else value for key, value in given.items()}
        chosen = DatasetSettings(**{"calibration_per_class": 0, "validation_per_class": 0} | fields)
        return prepare_dataset(chosen, True, Places(tmp_path, None, tmp_path))

    return from_files


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN.rstrip(),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("1.5", '"1,5"').replace("0.25", '"0,25"'),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("label,width", '"LABEL",Width'),
        'Pets, measured in "spring"\n\nLabel\n,,\n' + CLEAN,
        CLEAN.replace("\ndog", "\n\n,,\n  \ndog") + "\n\n",
        CLEAN.replace("\n", ",,\n"),
    ],
)
def test_a_csv_as_people_save_it_reads_like_a_clean_one(text):
    for data in (text.encode(), gzip.compress(text.encode())):
        sheet = parse_csv(data, "pets.csv", "label")
        assert (sheet.features.tolist(), sheet.labels.tolist()) == (VALUES, ["cat", "dog"] * 2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("0.25", "NaN"), "line 3: in column 'width', 'NaN' is not a finite number"),
        (CLEAN.replace("0.25", "1e99"), "line 3: .* not a finite number"),
        ("Title\n\n" + CLEAN.replace("-4", ""), "line 5: in column 'height', the cell is empty"),
        (CLEAN.replace("dog,7", ",7"), "line 5: the label is empty"),
        (CLEAN.replace("7,8", "7,8,9"), "line 5: the row has 4 cells"),
        (CLEAN.replace("7,8", "7"), "line 5: the row has 2 cells"),
        (CLEAN.replace("1000", '"1,000"'), "line 4: '1,000' could be a decimal or thousands"),
        (CLEAN.replace("0.25", '"0,25"'), "line 3: numbers have a point on line 2 and a comma on line 3"),
        (CLEAN.replace("height", "WIDTH"), "line 1: two columns"),
        (CLEAN.replace("label", "species"), "no header row with a column named 'label' .*species"),
        (",label,width\n0,cat,1\n", "line 2: a column with no name"),
        ("label,width\n", "no rows"),
    ],
)
def test_an_ambiguous_or_broken_csv_names_the_line_and_cause(text, message):
    with pytest.raises(Refused, match=message):
        parse_csv(text.encode(), "pets.csv", "label")


def test_ignored_columns_are_left_out_and_other_encodings_named():
    assert parse_csv(b",label,id,width\n0,cat,x,1\n", "f", "label", ["", "ID"]).columns == ["width"]
    with pytest.raises(Refused, match="UTF-8"):
        parse_csv(CLEAN.encode("utf-16"), "pets.csv", "label")


def test_idx_npz_and_csv_give_the_same_inputs(prepare):
    header = "label," + ",".join(f"p{i}" for i in range(6))
    text = "\n".join(
        [header, *(",".join(map(str, [float(y), *x.ravel()])) for x, y in zip(X, Y, strict=True))]
    ).encode()
    images, labels = format_idx(X), gzip.compress(format_idx(Y))
    prepared = [
        prepare(train=images, train_labels=labels, test=images, test_labels=labels),
        prepare(train=npz(X_train=X, y_train=Y, test_images=X.astype(int), test_labels=Y[:, None])),
        prepare(train=npz(x=X, y=Y), test=text),
        prepare(train=text, test=text),
    ]
    for found in prepared:
        for split in ("train", "test"):
            assert found.inputs[f"{split}/images"].tobytes() == X.tobytes()
            assert found.inputs[f"{split}/labels"].tolist() == Y.tolist()
        assert (found.facts["classes"], found.facts["overlap"], found.facts["scale"]) == (["0", "1"], 4, 23)


def test_floats_stay_floats_and_test_columns_are_matched_by_name(prepare):
    assert prepare(train=npz(x=X / 1.0, y=Y), test_per_class=1).inputs["train/images"].dtype == np.float32
    found = prepare(train=CLEAN.encode(), test=b"Height,label,width\n2,cat,1.5\n9,dog,0.5\n")
    assert (found.inputs["test/images"].tolist(), found.facts["overlap"]) == ([[1.5, 2], [0.5, 9]], 1)


def test_numbered_classes_sort_by_value_and_may_pass_a_byte(prepare):
    labels = np.arange(600) // 2
    found = prepare(train=npz(x=np.ones((600, 1)), y=labels.astype(str)), test_per_class=1)
    assert found.facts["classes"] == [str(label) for label in range(300)]
    assert found.inputs["test/labels"].tolist() == list(range(300))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"train": npz(x=np.where(X == 13, np.nan, X), y=Y), "test_per_class": 1}, "Image 2 .* NaN"),
        ({"train": npz(x=X, y=Y), "test": npz(x=X[:1], y=Y[:1])}, "class '1' has no image in test"),
        ({"train": npz(x=X, y=Y), "test": npz(x=X, y=Y + 1)}, "class '2' has no image in train"),
        ({"train": npz(x=X, y=Y), "test": npz(x=X[:, 0], y=Y)}, "6 features in train, and 3 in test"),
        ({"train": npz(x=X, y=np.eye(2)[Y]), "test_per_class": 1}, "one label each"),
        ({"train": npz(x=X, y=Y.astype(object)), "test_per_class": 1}, "needs pickle"),
        ({"train": npz(x=X, y=Y * 0), "test_per_class": 1}, "1 class"),
        ({"train": npz(pictures=X, y=Y)}, "pictures, y"),
        ({"train": npz(x=X, y=Y)}, "no test data"),
        ({"train": npz(x=X, y=Y)[:-30]}, "not a whole .npz"),
        ({"train": npz(x=X, y=Y), "test_per_class": 1, "calibration_per_class": 600}, "Lower them"),
        ({"train": CLEAN.replace("dog,7", "Dog,7").encode(), "test_per_class": 1}, "only in letter case"),
        ({"train": format_idx(X)}, "train_labels"),
        ({"train": format_idx(X)[:-1], "train_labels": format_idx(Y)}, "cut short"),
        ({"train": "absent.csv"}, "no data file absent.csv"),
    ],
)
def test_data_that_cannot_work_is_refused(prepare, given, message):
    with pytest.raises(Refused, match=message):
        prepare(**given)


def fuzzed(original):
    edits = st.lists(
        st.tuples(st.integers(0, len(original)), st.binary(max_size=2), st.integers(0, 2)), min_size=1, max_size=3
    )

    def apply(changes):
        data = original
        for at, inserted, removed in changes:
            data = data[:at] + inserted + data[at + removed :]
        return data

    return edits.map(apply)


@given(fuzzed(format_idx(X)) | fuzzed(gzip.compress(format_idx(X), mtime=0)))
@settings(max_examples=500)
def test_a_fuzzed_idx_file_is_refused_or_is_read_whole(data):
    with suppress(Refused):
        array = parse_idx(data, "file")
        assert 4 + 4 * array.ndim + array.nbytes == len(gzip.decompress(data) if data[0] else data)


@given(fuzzed(npz(x=X, y=Y)))
@settings(max_examples=400)
def test_a_fuzzed_npz_file_is_refused_or_is_unchanged(data):
    with suppress(Refused):
        assert np.array_equal(parse_npz(data, "file", "train", True)[0], X)


@given(fuzzed(CLEAN.encode()) | st.text('label,;"\r\n1. ', max_size=30).map(lambda text: f"label,x\n{text}".encode()))
@settings(max_examples=500)
def test_a_fuzzed_csv_file_is_refused_or_is_a_finite_table(data):
    with suppress(Refused):
        sheet = parse_csv(data, "file", "label")
        assert sheet.features.shape == (len(sheet.labels), len(sheet.columns))
        assert np.isfinite(sheet.features).all()
