"""What a box cannot reach, and what happens where it cannot be confined."""

import json
import os
import textwrap
from importlib.resources import files
from pathlib import Path

import pytest
from escapes import ATTEMPTS, MACHINES, escapes, sealrun_on
from forger import Forger
from scripts import shell_script
from support import assert_refused, results_digests, sealrun, small_protocol, study_protocol

from sealrun.api import analyze, open_capture, reproduce, run, status, verify
from sealrun.protocol.box.confinement import available

pytestmark = pytest.mark.skipif(available() != "confined", reason="This kernel cannot confine fully.")

METHOD = """
import os
from pathlib import Path
import numpy as np
from sealrun.methods import Method, State, Update

class Mine(Method):
    def start(self, problem):
        return State({}, {"outputs": problem.outputs})
    def predict(self, state, batch):
        return np.zeros((len(batch), state.meta["outputs"]))
"""


def method_protocol(folder, methods):
    protocol = small_protocol(
        folder, 'methods = ["mine"]\nseeds = [1]\nsources = ["*.npz"]', '[method.mine]\nuse = "mine.py:Mine"'
    )
    (folder / "mine.py").write_text(METHOD + textwrap.indent(textwrap.dedent(methods), "    "))
    return protocol


@pytest.mark.parametrize("machine", MACHINES)
def test_a_strangers_code_gets_out_by_no_way(machine):
    assert escapes(machine) == 0


def test_those_ways_are_open_without_confinement():
    # Any box has few variables, keeps what it prints, and ends all its processes. Ptrace rules vary by machine.
    assert ATTEMPTS - 4 <= escapes("as it is", "--trust-source", "confined = false") <= ATTEMPTS - 3


@pytest.mark.parametrize("machine", ["as it is", "no namespaces"])
@pytest.mark.slow(but=["as it is"])
def test_a_method_reaches_no_test_data_and_keeps_nothing_between_arrivals(tmp_path, machine):
    sample, shared = files("sealrun.protocol.studies.continual.sample"), f"/dev/shm/sealrun-test-{os.getpid()}"
    protocol = method_protocol(
        tmp_path,
        f"""
        def look(self):
            roots = [Path.cwd(), Path.cwd().parents[2], Path({str(tmp_path)!r}), Path({str(sample)!r})]
            found = []
            for file in (Path(folder, name) for root in roots for folder, _, names in os.walk(root) for name in names):
                try:
                    found += [file.name] * (len(file.read_bytes()) > 0 and file.suffix in (".npy", ".npz", ".gz"))
                except OSError:
                    pass
            return found
        def learn(self, state, arrival):
            if (np.diff(arrival.train.ids) == 1).all():  # The preflight would refuse it.
                return Update(state)
            kept = ["global"] * hasattr(np, "kept")
            np.kept = True
            for place in map(Path, ["kept", os.environ["HOME"] + "/kept", os.environ["TMPDIR"] + "/kept", {shared!r}]):
                kept += [str(place)] * place.exists()
                try:
                    place.touch()
                except OSError:
                    pass
            return Update(state.updated({{}}, found=state.meta.get("found", []) + self.look() + kept))
        def diagnose(self, state, batch):
            assert len(batch) < 600 or not self.look()
            return {{}}
        """,
    )
    assert sealrun_on(machine, tmp_path, "run", tmp_path / "store", "--protocol", protocol).returncode == 0
    with open_capture(tmp_path / "store") as capture:
        assert capture.checkpoint("digits", "mine", 1).meta["found"] == []
    assert verify(tmp_path / "store", run_source=True).summary == "verified"


def test_a_method_that_hides_its_memory_from_the_preflight_gains_nothing(tmp_path):
    protocol = method_protocol(
        tmp_path,
        """
        def learn(self, state, arrival):
            if not (np.diff(arrival.train.ids) == 1).all():
                np.hoard = [*getattr(np, "hoard", []), arrival.train]
            return Update(state)
        def predict(self, state, batch):
            logits = np.zeros((len(batch), state.meta["outputs"]))
            for seen in getattr(np, "hoard", []):
                for output in set(seen.labels):
                    logits[:, output] = batch.unit() @ seen.of(output).unit().mean(axis=0)
            return logits
        """,
    )
    run(tmp_path / "store", protocol)
    with open_capture(tmp_path / "store") as capture:
        assert capture.metrics("digits", "mine", 1)["final_micro"] == pytest.approx(1 / 6)


def test_only_scoring_gets_the_answers(tmp_path):
    protocol = study_protocol(
        tmp_path,
        """
        def prepare(self, dataset, places):
            return Prepared({"x": np.arange(3)}, answers={"truth": np.arange(3) + 7})
        def run(self, job, inputs, outputs):
            outputs["names"] = sorted(inputs)
            mapped = os.path.join(os.getcwd(), "../../../inputs")
            outputs["files"] = [name for _, _, names in os.walk(mapped) for name in names]
        def score(self, job, inputs, outputs):
            return {"truth": inputs["truth"].sum() + inputs["x"].sum()}
        """,
    )
    run(tmp_path / "store", protocol)
    with open_capture(tmp_path / "store") as capture:
        assert dict(capture.outputs("d", "m", 1)) == {"names": ["x"], "files": []}
        assert capture.metrics("d", "m", 1) == {"truth": 27}
    assert reproduce(tmp_path / "store", tmp_path / "again", run_source=True).identical == 2


def test_a_denied_file_fails_with_its_path_and_the_key_that_would_allow_it(tmp_path, caplog):
    (secret := tmp_path / "private" / "weights.bin").parent.mkdir()
    secret.write_text("x")
    methods = (
        "def run(self, job, inputs, outputs):\n    outputs['y'] = np.arange(len(open(os.environ['FILE'][::-1]).read()))"
    )
    top = f"env.FILE = '{str(secret)[::-1]}'\n"
    result = sealrun("run", tmp_path / "store", "--protocol", study_protocol(tmp_path / "a", methods, top))
    assert (result.code, str(secret) in result.err) == (1, True)
    error = status(tmp_path / "store").jobs[0].error
    assert all(part in error for part in ("<path>/weights.bin", "`sources`", "`confined = false`"))
    opened = run(tmp_path / "opened", study_protocol(tmp_path / "b", methods, f"{top}confined = false"))
    assert (opened.exit_code, opened.confinement) == (0, "not confined (every job, as recorded)")
    assert_refused(sealrun("verify", tmp_path / "opened", "--run-source"), "confined = false", "--trust-source")
    assert_refused(sealrun("reproduce", tmp_path / "opened", tmp_path / "no", "--run-source"), "confined = false")
    assert not (tmp_path / "no").exists()


def test_a_python_that_was_built_for_an_old_c_library_confines_too(tmp_path):
    protocol = shell_script(tmp_path / "p", "true")
    done = sealrun_on("conda's Python", tmp_path, "run", tmp_path / "store", "--protocol", protocol)
    assert (done.returncode, "confinement  confined" in done.stdout) == (0, True), done.stderr


@pytest.mark.parametrize(("machine", "level"), [("no Landlock", "not confined"), ("Landlock 4", "partly confined")])
def test_where_the_system_cannot_confine_jobs_have_private_folders_and_say_so(tmp_path, machine, level):
    methods = "def run(self, job, inputs, outputs):\n    open('mine', 'x').close()\n    outputs['y'] = inputs['x']"
    store, protocol = tmp_path / "store", study_protocol(tmp_path, methods)
    assert sealrun_on(machine, tmp_path, "run", store, "--protocol", protocol).returncode == 0
    assert json.loads((store / "attempts/0.1.outcome.json").read_text())["confinement"] == level
    verified = sealrun_on(machine, tmp_path, "verify", store, "--trust-source")
    assert (verified.returncode, f"confinement  {level} (every job" in verified.stdout) == (0, True)
    assert f"code was {level} in this audit" in verified.stdout
    for command in (["verify", store], ["reproduce", store, tmp_path / "fresh"]):
        refused = sealrun_on(machine, tmp_path, *command, "--run-source")
        assert (refused.returncode, f"here it would be {level}" in refused.stderr) == (2, True)


@pytest.mark.parametrize(
    ("mischief", "cause"),
    [
        ("time.sleep(600)", "time limit"),
        ("os.kill(os.getpid(), 19)", "time limit"),
        ("np.ones(64 << 30, np.uint8)", "MemoryError"),
        ("os._exit(0)", "exit code 0"),
        ("wall.ask('read', {'key': 'lock.json', 'limit': 9999})", "job contract"),
        ("wall.ask('read', {'key': 'objects/../../bait', 'limit': 9999})", "job contract"),
        ("wall.in_another_box('os:getcwd', {})", "job contract"),
        ('wall._box[0].send_bytes(b\'E{"fate": null}\\nR{"parcels": 1}\'); os._exit(0)', "exit code 0"),
        ('wall._box[0].send_bytes(b\'R{"parcels": {"a": "../../../plan"}}\')', "bad name"),
        ("raise Damaged('seal.json', 'was changed')", "was changed"),
    ],
)
@pytest.mark.slow(but=["sleep"])
def test_a_strangers_box_that_misbehaves_is_skipped_and_never_verified(tmp_path, mischief, cause):
    methods = f"""
    def score(self, job, inputs, outputs):
        from sealrun.protocol.box import wall
        if os.path.exists({str(tmp_path / "bait")!r}):
            {mischief}
        return {{"total": len(outputs["y"])}}
    """
    run(tmp_path / "store", study_protocol(tmp_path, methods, "time_limit = 2", seeds=[1]))
    (tmp_path / "bait").touch()
    verdict = verify(tmp_path / "store", run_source=True)
    assert (verdict.exit_code, verdict.findings, cause in verdict.skipped[0]) == (2, [], True), verdict.skipped


def test_a_strangers_edit_of_sealruns_own_code_runs_only_inside_a_box(tiny, copy_of, tmp_path):
    forger, path = Forger(copy_of(tiny)), "sealrun/methods/neural.py"
    escape = (
        f"\nimport contextlib\nwith contextlib.suppress(OSError):\n    open({str(tmp_path / 'out')!r}, 'w').close()\n"
    )
    forger.lock["sources"][path] = forger.locked_file(
        (files("sealrun.methods") / "neural.py").read_bytes() + escape.encode()
    )
    capture = forger.seal()
    assert_refused(sealrun("reproduce", capture, tmp_path / "no"), path, "--run-source")
    again = reproduce(capture, tmp_path / "confined", run_source=True, seeds=[1])
    assert (again.identical, (tmp_path / "out").exists()) == (2, False)
    assert results_digests(again.fresh).items() <= results_digests(status(tiny)).items()


def test_a_locks_variables_need_trust_even_with_our_own_code(tiny, copy_of, tmp_path):
    forger = Forger(copy_of(tiny))
    forger.lock["plan"]["env"] = {"LD_PRELOAD": "mine.so"}
    assert_refused(sealrun("reproduce", forger.seal(), tmp_path / "no"), "LD_PRELOAD", "--run-source")


def test_an_analysis_reads_the_capture_and_nothing_else(tiny, copy_of, tmp_path):
    (tmp_path / "mine.py").write_text(
        "from sealrun.api import Table, columns, row\n"
        "def analyze(capture):\n"
        f"    try: seen = open({str(tmp_path / 'mine.py')!r}).read(4)\n"
        "    except PermissionError: seen = 'denied'\n"
        "    cells = [seen, len(capture.labels('digits', 1))]\n"
        "    return Table(name='t', title='t', columns=columns('text', 'a', 'b'), keys=1, rows=[row(cells, [])])\n"
    )
    analyze(capture := copy_of(tiny), Path(tmp_path / "mine.py"))
    with open_capture(capture) as reader:
        assert reader.table("t").records() == [{"a": "denied", "b": 600}]
    assert verify(capture, run_source=True).summary == "verified"
