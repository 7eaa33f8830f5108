import shutil

import numpy as np
import pytest
from forger import Forger
from scripts import write
from support import assert_refused, flip_byte, sealrun, small_digits, small_protocol, snapshot

from sealrun.api import copy, diff, ls, open_capture, reproduce, run, status, verify

ONE_JOB = ("--methods", "er", "--seeds", "2")


@pytest.mark.slow
def test_a_whole_reproduction_from_a_zip_alone_is_identical_and_has_its_own_id(small, tmp_path):
    copy(small, tmp_path / "capture.zip")
    result = sealrun("reproduce", tmp_path / "capture.zip", tmp_path / "fresh")
    assert (result.code, "26 of 26 jobs identical" in result.text) == (0, True)
    original, fresh = status(small), status(tmp_path / "fresh")
    assert fresh.capture_id != original.capture_id
    assert verify(tmp_path / "fresh", expect=original.lock_id).exit_code == 0
    compared = sealrun("diff", tmp_path / "capture.zip", tmp_path / "fresh")
    assert (compared.code, "26 jobs identical" in compared.text) == (0, True)


def test_a_part_has_its_own_lock_and_needs_no_checkpoint_of_the_original(small, copy_of, tmp_path):
    capture, fresh = copy_of(small), tmp_path / "fresh"
    inputs = {entry.address for entry in ls(capture, "lock", recursive=True).entries}
    for array in capture.glob("arrays/*/*"):
        if array.name not in inputs:
            shutil.rmtree(array)
    before = snapshot(capture)
    assert sealrun("reproduce", capture, fresh, *ONE_JOB).code == 0
    assert snapshot(capture) == before
    assert status(fresh).origin_lock_id == status(small).lock_id
    assert verify(fresh).exit_code == 0
    assert verify(fresh, "bytes", expect=status(small).lock_id).exit_code == 1
    assert [diff(*pair).exit_code for pair in ((small, fresh), (fresh, small))] == [0, 0]


def test_only_an_empty_target_or_its_own_unfinished_work_is_taken(tiny, copy_of, tmp_path):
    unsealed_copy, fresh = copy_of(tiny, "unsealed"), tmp_path / "fresh"
    (unsealed_copy / "seal.json").unlink()
    assert_refused(sealrun("reproduce", tiny, unsealed_copy, "--resume"), "already holds")
    assert_refused(sealrun("reproduce", tiny, tmp_path), "other files")
    assert_refused(sealrun("reproduce", tiny, tiny / "inside"), "inside it")
    assert_refused(sealrun("reproduce", tiny, fresh, "--seeds", "3"), "Unknown seed '3'")

    def stop(activity, done, total):
        if activity == "Running jobs" and done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        reproduce(tiny, fresh, workers=1, progress=stop)
    assert_refused(sealrun("reproduce", tiny, fresh), "--resume")
    assert_refused(sealrun("reproduce", tiny, fresh, "--resume", *ONE_JOB), "locked to something else")
    assert reproduce(tiny, fresh, resume=True).identical == 4


def test_a_lock_with_no_libraries_asks_only_for_its_python(tmp_path):
    script = {"job.py": "", "protocol.toml": 'command = "python job.py"'}
    run(tmp_path / "store", write(tmp_path / "p", script))
    forger = Forger(tmp_path / "store")
    forger.lock["environment"]["python"] = "3.9.1"
    refusal = sealrun("reproduce", forger.seal(), tmp_path / "fresh", "--trust-source")
    assert_refused(refusal, "python 3.9.1 locked", "Run it with Python 3.9")
    assert "pip install" not in refusal.text


def test_drift_is_refused_with_a_pip_line_or_recorded(tiny, copy_of, tmp_path):
    forger = Forger(copy_of(tiny))
    forger.lock["environment"]["packages"]["numpy"] = "1.26.4"
    capture, fresh = forger.seal(), tmp_path / "fresh"
    assert_refused(
        sealrun("reproduce", capture, fresh), "numpy 1.26.4 locked", "pip install numpy==1.26.4", "--allow-drift"
    )
    assert not fresh.exists()
    assert reproduce(capture, fresh, allow_drift=True).exit_code == 0
    with open_capture(fresh) as opened:
        assert opened.lock.origin.drift == [f"numpy 1.26.4 locked, {np.__version__} here"]
    compared = diff(capture, fresh)
    assert (compared.exit_code, len(compared.environment)) == (0, 1)


def test_data_root_stands_in_for_a_damaged_archive_if_its_content_matches(tiny, copy_of, tmp_path):
    capture, fresh = copy_of(tiny), tmp_path / "fresh"
    address = ls(capture, "lock/inputs/digits/archives/SHA256SUMS").entries[0].address
    flip_byte(capture / "objects" / address[:2] / address)
    assert (sealrun("reproduce", capture, fresh).code, fresh.exists()) == (1, False)
    small_protocol(tmp_path / "data", x_test=small_digits()["x_test"][::-1])
    assert_refused(sealrun("reproduce", capture, fresh, "--data-root", tmp_path / "data"), "not the locked one")
    np.savez_compressed(tmp_path / "data" / "digits.npz", **small_digits())
    assert sealrun("reproduce", capture, fresh, "--data-root", tmp_path / "data", *ONE_JOB).code == 0
    assert verify(fresh).exit_code == 0
    assert any("packed differently" in note for note in diff(tiny, fresh).notes)
