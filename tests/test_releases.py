"""What an earlier release stored opens whole, and whatever changes a result or a word has a new version."""

import hashlib
import json
import os
import platform
import shutil
import subprocess

import pytest
from forger import Forger
from frozen_captures import ARITHMETIC, same_python, unpack_release_1
from second_verifier import SecondVerifier
from support import REPOSITORY, SEALRUN, assert_refused, results_digests, sealrun, small_protocol, snapshot

from sealrun.api import analyze, copy, diff, get, import_folder, open_capture, report, run, status, table, verify
from sealrun.methods.builtin import BUILT_IN, at_version
from sealrun.protocol.capture.labels import RELEASES, kept_code, kept_plans, label_of
from sealrun.protocol.capture.records import Lock
from sealrun.protocol.lock.keep_release import installed_code, installed_plan
from sealrun.protocol.lock.sources import PACKAGES
from sealrun.protocol.registry import PROTOCOLS
from sealrun.protocol.studies.captions import edition_of_captions

SEALED = {
    "thirteen-methods": ("5c49c2e6d9a804b0da072075a4956b12d62ef34097f6a4b391274aa8a38b84eb", "digits regions ece"),
    "own-method": ("84268046db4348708265b2ab06300868a2f91692b0b9cf796d0f0a0b0d31ca1b", "digits linear forgetting"),
    "own-study": ("c3c6a9b1191efc88d43f04809efb06bb799c989bf5c5653240c8386bbdf1becc", "breast-cancer forest auc"),
}
BUDGET = "budget_bytes = 40_000"
same_bits = pytest.mark.skipif(platform.machine() != "x86_64", reason="The frozen bits are those of x86-64.")


@pytest.fixture(scope="module")
def old(made_once):
    return made_once("release-1", unpack_release_1)


@pytest.fixture
def frozen_arithmetic(monkeypatch):
    for name, value in ARITHMETIC.items():
        monkeypatch.setenv(name, value)


@pytest.mark.parametrize("name", SEALED)
def test_an_old_capture_verifies_in_full_and_every_reading_command_takes_it(old, tmp_path, name):
    capture, (identity, cell) = old / name, SEALED[name]
    verdict = verify(capture, "full", expect=identity, trust_source=True)
    assert (verdict.exit_code, verdict.code) == (0, "that of sealrun 1.0, unchanged")
    assert verdict.training.retrained > 0
    assert all("another release of sealrun trained it" in gap for gap in verdict.training.gaps)
    assert SecondVerifier(capture).check() == identity
    with open_capture(capture) as opened:
        assert all(sealrun("table", capture, name).code == 0 for name in opened.table_names())
    explained = sealrun("explain", capture, *cell.split())
    assert (explained.code, "(recomputed)" in explained.out) == (0, name != "own-study")
    assert report(capture, tmp_path / "page.html").findings == []
    assert "could not be drawn" not in (tmp_path / "page.html").read_text("utf-8")
    assert copy(capture, tmp_path / "copy") == identity
    assert snapshot(tmp_path / "copy") == snapshot(capture)


@same_bits
@same_python
@pytest.mark.parametrize("name", SEALED)
@pytest.mark.slow(but=["own-study"])
def test_an_old_capture_reproduces_bit_for_bit_by_its_own_command_line(old, tmp_path, frozen_arithmetic, name):
    assert_refused(sealrun("reproduce", old / name, tmp_path / "fresh"), "--trust-source")
    assert_refused(sealrun("reproduce", old / name, tmp_path / "fresh", "--trust-source", "--seeds", 9), "seed '9'")
    again = sealrun("reproduce", old / name, tmp_path / "fresh", "--trust-source", "--seeds", 2, "--json")
    assert (again.code, again.json["identical"]) == (0, len(status(old / name).jobs) // 2)
    assert diff(old / name, tmp_path / "fresh").exit_code == 0


@same_bits
@same_python
def test_an_old_run_that_was_cut_short_resumes(old, copy_of, frozen_arithmetic):
    capture = copy_of(old / "half-finished")
    assert verify(capture).summary == "NOT VERIFIED: unfinished"
    assert_refused(sealrun("run", capture, "--resume"), "--trust-source")
    finished = run(capture, resume=True, trust_source=True)
    assert finished.counts == {"completed": 4}
    assert results_digests(finished).items() <= results_digests(status(old / "thirteen-methods")).items()
    assert verify(capture, "full").exit_code == 0


@same_bits
@pytest.mark.slow
def test_an_old_capture_is_compared_and_paired_with_a_new_one(old, tmp_path, frozen_arithmetic):
    run(tmp_path / "new", small_protocol(tmp_path, BUDGET), methods=["sgd", "er-ace", "prototypes"])
    found = diff(old / "thirteen-methods", tmp_path / "new")
    assert {"study version: 1 -> 2", "prototypes version: 1 -> 2"} <= set(found.versions)
    assert found.identical_jobs == 4
    assert [job.job for job in found.jobs if job.change == "changed"] == ["digits/prototypes/1", "digits/prototypes/2"]
    rows = table(tmp_path / "new", with_other=old / "thirteen-methods").records()
    assert next(row["difference"] for row in rows if (row["method"], row["baseline"]) == ("sgd", "sgd (other)")) == 0

    run(tmp_path / "study", REPOSITORY / "examples" / "own_study" / "protocol.toml", seeds=[1, 2])
    found = diff(old / "own-study", tmp_path / "study")
    assert (found.identical_jobs, found.jobs, found.cells) == (4, [], [])


def test_an_old_import_comes_back_and_the_same_files_still_have_its_id(old, tmp_path):
    assert verify(old / "import", "full").summary == "verified"
    get(old / "import", ".", tmp_path / "files")
    assert import_folder(tmp_path / "files", tmp_path / "again").capture_id == status(old / "import").capture_id


def test_an_old_table_is_read_as_it_was_though_today_it_would_be_refused(old):
    assert verify(old / "own-table", "full").summary == "intact; 1 job failed"


def test_an_analysis_of_an_old_capture_is_in_its_format(old, copy_of):
    capture = copy_of(old / "own-table")
    analyze(capture, "nll-brier")
    assert verify(capture).findings == []
    assert SecondVerifier(capture).check()


@pytest.mark.parametrize("kernel", ["Haswell", "Sandybridge"])
def test_an_old_false_certificate_is_a_finding_and_its_honest_neighbour_is_none(old, monkeypatch, kernel):
    monkeypatch.setenv("OPENBLAS_CORETYPE", kernel)
    verdict = verify(old / "false-certificate")
    assert {(finding.check, *finding.jobs) for finding in verdict.findings} == {("certificate", "d/renewal-0.1/1")}


@pytest.mark.slow
def test_old_captures_outlast_a_new_caption_setting_and_method_version(old, tiny, tmp_path):
    for package in PACKAGES:
        shutil.copytree(REPOSITORY / package, tmp_path / "sealrun" / package)
    edits = {
        "protocol/studies/captions-2.toml": ("descriptive, with", "descriptive with"),
        "methods/neural.py": ("    epochs: Pos", "    momentum: float = 0.0\n    epochs: Pos"),
        "methods/derpp.py": ("    keeps_logits:", "    training_version: ClassVar[int] = 9\n    keeps_logits:"),
    }
    for path, (before, after) in edits.items():
        text = (file := tmp_path / "sealrun" / path).read_text("utf-8")
        assert before in text
        file.write_text(text.replace(before, after), "utf-8")
    run_later = lambda *words: json.loads(  # noqa: E731
        subprocess.run(
            [SEALRUN, *words, "--json"], env=os.environ | {"PYTHONPATH": str(tmp_path)}, capture_output=True
        ).stdout
    )
    assert run_later("verify", old / "thirteen-methods", "--full", "--retrain", "0")["exit_code"] == 0
    # Its edition was reworded under it, which is no fault of the capture's.
    assert run_later("verify", tiny)["verdict"] == "could not check everything: 1 check skipped"
    assert sealrun("lock", tmp_path / "demo", "--protocol", "demo").code == 0
    assert run_later("status", tmp_path / "demo")["protocol"]["departures"] == []


def test_a_version_that_this_release_lacks_is_skipped_and_never_verified(tiny, copy_of):
    forger = Forger(copy_of(tiny))
    forger.lock["plan"]["methods"][0]["facts"]["version"] = 99
    verdict = verify(forger.seal())
    assert (verdict.exit_code, "Upgrade sealrun" in verdict.skipped[0]) == (2, True)


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_version_that_a_method_has_had_can_be_checked(name):
    newest = BUILT_IN[name][0]
    assert [at_version(newest, version).version for version in range(1, newest.version + 1)] == [
        *range(1, newest.version + 1)
    ]


@pytest.mark.parametrize("name", PROTOCOLS)
def test_each_releases_plan_keeps_its_name_and_the_installed_one_is_kept(name):
    assert [str(label_of(Lock.model_construct(plan=plan, sources={}))) for plan in kept_plans(name)] == [name] * 2
    kept = kept_plans(name)[-1], kept_code()[-1][1]
    assert (installed_plan(name), installed_code()) == kept, "Run `python -m sealrun.protocol.lock.keep_release`."


@pytest.mark.parametrize(
    ("number", "code", "digest"), [(1, [], "b5d1bf6f81b1a520"), (2, ["code-2.0.json"], "928066e889d57075")]
)
def test_what_a_release_wrote_never_changes(number, code, digest):
    names = (f"demo-{number}.json", f"standard-{number}.json", *code)
    files = b"".join(file.read_bytes() for file in (edition_of_captions(number).file, *map(RELEASES.joinpath, names)))
    assert hashlib.sha256(files).hexdigest()[:16] == digest, (
        "Raise the version in pyproject.toml, and keep that release."
    )


# By method: its version and training version, and the digest of its checkpoints' addresses.
PINNED_RESULTS = {
    "sgd": (1, 2, "94689e4c0e41"),
    "er": (1, 2, "2e06f4f79eca"),
    "derpp": (1, 2, "dc05a95a994b"),
    "er-ace": (1, 2, "6a639199f8d7"),
    "er-ace-4": (1, 2, "9597190d0b8a"),
    "rff-ridge": (2, 2, "56502e3e55fe"),
    "prototypes": (2, 2, "b2b1f5731f39"),
    "center": (2, 2, "54487fad66d9"),
    "scalar-center": (2, 2, "8bafdb699f3a"),
    "regions": (2, 2, "887fad8134e7"),
    "renewal-0.2": (2, 2, "3b1b62c67190"),
    "renewal-0.1": (2, 2, "e9917e6266e5"),
    "joint": (1, 2, "540f31db33e3"),
}


@same_bits
def test_no_methods_results_change_without_a_new_version(tmp_path, frozen_arithmetic):
    run(tmp_path / "store", small_protocol(tmp_path, BUDGET), seeds=[1])
    with open_capture(tmp_path / "store") as capture:
        found = {
            method.name: (method.facts["version"], method.facts["training_version"], digest.hexdigest()[:12])
            for method in capture.plan.methods
            for refs in [capture.outputs("digits", method.name, 1).refs]
            for digest in [hashlib.sha256("".join(refs[path].digest for path in sorted(refs)).encode())]
        }
    assert found == PINNED_RESULTS, "Raise the version of each method that moved, and pin its new results."
