"""What release 2.0 stored opens whole."""

import pytest
from frozen_captures import same_python, unpack_release_2
from second_verifier import SecondVerifier
from support import sealrun, snapshot

from sealrun.api import copy, open_capture, status, verify
from sealrun.protocol.box.arithmetic import can_be_portable

IDS = {
    "thirteen-methods": "78ae090f4a71b086fd476f4cdea465e3b65a19301d2c37299097e85fbb1e7f19",
    "reused": "e6896485bcb80e3c487f22f8eac547c662f017e0396c2c29f96521bad684617b",
    "script": "5c5f0563a7c0dfce814311a8ad84cba2ba4b83dbb28fc8db1ac00dc967133589",
}
CELLS = {"thirteen-methods": "digits regions ece", "reused": "digits sgd forgetting", "script": "pets poor accuracy"}


@pytest.fixture(scope="module")
def frozen(made_once):
    return made_once("release-2", unpack_release_2)


@pytest.mark.parametrize("file", [*IDS, "thirteen-methods.zip", "script.zip"])
def test_it_verifies_in_full_and_is_read(frozen, file):
    capture, name = frozen / file, file.removesuffix(".zip")
    verdict = verify(capture, "full", expect=IDS[name], retrain=0, trust_source=True)
    assert (verdict.exit_code, bool(verdict.bundle), bool(verdict.reuse)) == (0, file != name, name == "reused")
    assert verdict.code == (None if name == "script" else "that of sealrun 2.0, unchanged")
    with open_capture(capture) as opened:
        assert all(sealrun("table", capture, table).code == 0 for table in opened.table_names())
    explained = sealrun("explain", capture, *CELLS[name].split())
    assert (explained.code, "(recomputed)" in explained.out) == (0, True)


@pytest.mark.parametrize("name", IDS)
def test_the_second_verifier_reads_it_and_a_copy_is_the_same(frozen, tmp_path, name):
    assert SecondVerifier(frozen / name).check() == copy(frozen / name, tmp_path / "copy") == IDS[name]
    assert snapshot(tmp_path / "copy") == snapshot(frozen / name)


@same_python
@pytest.mark.skipif(not can_be_portable(), reason="The frozen bits are those of the portable arithmetic.")
@pytest.mark.parametrize(("name", "jobs"), [("reused", 3), ("script", 2)])
def test_it_reproduces_bit_for_bit(frozen, tmp_path, name, jobs):
    again = sealrun("reproduce", frozen / name, tmp_path / "fresh", "--trust-source", "--seeds", 2, "--json")
    assert (again.code, again.json["identical"]) == (0, jobs)


def test_its_reused_jobs_keep_their_keys(frozen):
    earlier = {job.key for job in status(frozen / "thirteen-methods").jobs}
    assert [(job.method, job.seed) for job in status(frozen / "reused").jobs if job.key in earlier and job.reused] == [
        ("sgd", 2),
        ("prototypes", 2),
    ]
