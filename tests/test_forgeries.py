import os
import subprocess

import pytest
from forger import Forger
from forgeries import CATALOGUE, forge, is_exposed
from support import SEALRUN, sealrun, snapshot

from sealrun.api import status, verify


def test_sealing_again_with_no_edit_gives_the_same_capture(small, copy_of):
    assert status(Forger(copy_of(small)).seal()).capture_id == status(small).capture_id


@pytest.mark.parametrize("name", [name for name, forgery in CATALOGUE.items() if forgery.check])
def test_caught_at_the_lowest_level_that_must(small, copy_of, name):
    verdict = verify(forge(copy_of(small), name), "default" if CATALOGUE[name].default_level == "always" else "full")
    assert is_exposed(verdict, name), verdict.findings


@pytest.mark.parametrize("name", [name for name, forgery in CATALOGUE.items() if not forgery.check])
def test_not_caught_without_an_anchor_as_the_manual_says(small, copy_of, name):
    capture = forge(copy_of(small), name)
    assert verify(capture, "full").exit_code == 0
    assert verify(capture, "bytes", expect=status(small).capture_id).exit_code == 1


def test_a_rewritten_plan_fails_the_published_lock_id(small, copy_of):
    capture = forge(copy_of(small), "the_plan_rewritten_without_a_seed")
    assert sealrun("verify", capture, "--bytes-only", "--expect", status(small).lock_id).code == 1


def test_a_finding_names_the_check_the_job_and_the_cells(small, copy_of):
    result = sealrun("verify", forge(copy_of(small), "predictions_replaced_by_the_labels"))
    assert result.code == 1
    for part in ("FINDING [predictions] checkpoint 3", "digits/sgd/1", "headline[digits, sgd]", "NOT VERIFIED"):
        assert part in result.text


def test_reproducing_one_job_exposes_a_checkpoint_trained_on_test_images(small, copy_of, tmp_path):
    capture = forge(copy_of(small), "a_checkpoint_trained_on_test_images")
    result = sealrun("reproduce", capture, tmp_path / "fresh", "--methods", "sgd", "--seeds", 1, "--trust-source")
    assert result.code == 1
    assert all(part in result.text for part in ("0 of 1 jobs identical", "final_micro", "sd across seeds"))


def test_a_plan_that_calls_itself_standard_is_shown_with_its_departures(tiny, copy_of):
    forger = Forger(copy_of(tiny))
    forger.lock["plan"]["name"] = "standard"
    capture = forger.seal()
    for command in ("status", "table", "verify"):
        text = sealrun(command, capture).text
        assert "custom, with" in text
        assert "seeds: without 1000" in text


@pytest.mark.parametrize(
    "machine",
    [
        {"OPENBLAS_CORETYPE": "Nehalem", "NPY_DISABLE_CPU_FEATURES": "X86_V3", "ATEN_CPU_CAPABILITY": "default"},
        {"OPENBLAS_CORETYPE": "Sandybridge", "MKL_ENABLE_INSTRUCTIONS": "SSE4_2", "OMP_NUM_THREADS": "4"},
    ],
)
def test_an_honest_capture_passes_with_other_kernels_as_a_read_only_copy_with_no_times(small, copy_of, machine):
    capture = copy_of(small)
    for path in (*capture.rglob("*"), capture):
        os.utime(path, (0, 0))
        path.chmod(0o555 if path.is_dir() else 0o444)
    before = snapshot(capture)
    done = subprocess.run(
        [SEALRUN, "verify", capture, "--full"], env=os.environ | machine, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout.split()[-1]) == (0, "verified")
    assert snapshot(capture) == before
    assert capture.stat().st_mtime == 0
