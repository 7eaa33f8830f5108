import base64
import html
import json
import re
import shlex
import shutil
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from browser import chromium, program
from frozen_captures import FOLDER
from matplotlib.image import imread
from scripts import write
from support import ANALYSIS, flip_byte, sealrun, small_digits, small_protocol, snapshot, study_protocol

from sealrun import api
from sealrun.report.commands import checks
from sealrun.report.curves import curves_of
from sealrun.report.evidence import Evidence
from sealrun.report.figures.gallery import Gallery
from sealrun.report.figures.styles import Style
from sealrun.report.render import render
from sealrun.verify.audit.request import AuditRequest

DATASET = "-<b>d</b> 'x' 数字"
METHODS = ["</script><script>alert(1)</script>", "_&%$#|$\\frac{$", '="q" $(true) Ελ']
CLASSES = np.array(["<img src=x>", "=1+1", "a|b", "_&%$#", "'\"", "七"])
STUDY = """\
from sealrun.api import Prepared, Study

class Squares(Study):
    def prepare(self, dataset, places):
        return Prepared({})

    def run(self, job, inputs, outputs):
        outputs["square"], outputs["log/loss"] = job.seed**2, [3, 2.5, 1]

    def score(self, job, inputs, outputs):
        return {"area": outputs["square"]}
"""


def page_of(store, folder, level="bytes", **options):
    api.report(store, folder / "page.html", level, **options)
    page = (folder / "page.html").read_text(encoding="utf-8")
    assert "could not be drawn" not in page or "cannot be read" in page
    return page


def text_of(page):
    """What a reader sees, less the figures."""
    bare = re.sub(r"<(script|style|svg)\b.*?</\1>|<[^>]*>", " ", page, flags=re.DOTALL)
    return " ".join(html.unescape(bare).split())


def verdict_of(page):
    tone, heading = re.search(r'<header id="verdict" class="(\w+)">.*?<h1>. (.*?)</h1>', page, re.DOTALL).groups()
    return tone, heading


def commands_of(page):
    return [
        shlex.split(html.unescape(line))[1:] for line in re.findall(r'<pre class="copyable"><code>(.*?)</code>', page)
    ]


def bases_of(page):
    return list(map(html.unescape, re.findall(r'<span class="tag (?:good|partial)">([a-z].*?)</span>', page)))


def sources_of(page):
    return json.loads(re.search(r'id="sources">(.*?)</script>', page)[1])


def texts_in(svg):
    return [element.text for element in ElementTree.parse(svg).iter("{http://www.w3.org/2000/svg}text")]


@pytest.fixture(scope="module")
def reported(small, made_once):
    """A folder with `page.html` and `figures` of the small capture."""

    def make(folder):
        result = sealrun("report", small, folder / "page.html", "--figures", folder / "figures")
        assert (result.code, "Verdict: verified" in result.out) == (0, True)

    return made_once("reported", make)


@pytest.fixture(scope="module")
def page(reported):
    return (reported / "page.html").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def hostile(made_once):
    """A capture with awkward names, whose method `diverges` fails, beside its page and figures."""

    def make(folder):
        dataset, methods = json.dumps(DATASET), [json.dumps(name) for name in METHODS]
        tables = [
            f'[dataset.{dataset}]\ntrain = "digits.npz"\ncalibration_per_class = 120\nvalidation_per_class = 10',
            *(f'[method.{m}]\nuse = "{use}"' for m, use in zip(methods, ("sgd", "regions", "center"), strict=True)),
            '[method.diverges]\nuse = "sgd"\nlearning_rate = 1e30',
        ]
        top = f'datasets = [{dataset}]\nmethods = ["diverges", {", ".join(methods)}]'
        labels = {name: CLASSES[small_digits()[name]] for name in ("y_train", "y_test")}
        api.run(folder / "it's; here", small_protocol(folder, top, "\n".join(tables), **labels))
        page_of(folder / "it's; here", folder, figures=folder / "figures")

    return made_once("hostile-report", make)


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("profile")) as opened:
        yield opened


def test_the_page_opens_with_the_verdict_and_its_limits(small, page):
    opening = text_of(page.partition("</header>")[0])
    assert verdict_of(page) == ("good", "Verified")
    for needed in (
        api.status(small).capture_id,
        "Audit level default",
        "Training 13 of 78 steps retrained",
        "Not checked 65 steps of training",
        "26 of 26",
    ):
        assert needed in opening
    assert "could not be drawn" not in page
    assert Counter(bases_of(page)) == {"recomputed": 13, "from records, which are the author's word": 3}


def test_the_page_names_no_place_on_this_machine_or_any_other(small, page):
    assert str(small.parent) not in page
    assert sys.prefix not in page
    assert {link.partition(":")[0] for link in re.findall(r'(?:href|src)="([^"#][^"]*)"', page)} == {"data"}
    assert "default-src 'none'" in html.unescape(page)
    assert "unsafe" not in re.search(r'Content-Security-Policy" content="(.*?)"', page)[1]


def test_each_figure_is_saved_and_is_the_one_that_the_page_offers(small, reported, tab):
    tab.visit(reported / "page.html")
    offered = tab.value("[...document.querySelectorAll('a[download]')].map(a => [a.download, a.href.split(',')[1]])")
    assert {name: base64.b64decode(data) for name, data in offered} == snapshot(reported / "figures")
    names = {name for name, _ in offered}
    for stem in ("accuracy", "tasks-digits", "payload", "cpu-time", "reliability-digits", "chain"):
        assert {f"{stem}.svg", f"{stem}.pdf"} <= names
    assert sum(name.startswith("paired-") for name in names) == 2 * 13
    assert sum(name.startswith("certificates-") for name in names) == 2 * 4
    stamp = f"sealrun capture {api.status(small).capture_id}"
    assert all(stamp in texts_in(file) for file in (reported / "figures").glob("*.svg"))
    for stem in ("accuracy", "tasks-digits", "payload", "cpu-time", "reliability-digits", "paired-er"):
        assert any(re.match(r"joint \((budget-)?exempt", text) for text in texts_in(reported / f"figures/{stem}.svg"))


def test_paired_figures_have_the_tables_numbers_from_either_side(small, reported):
    runs = {(run["method"], run["seed"]): run["final_micro"] for run in api.table(small, "runs").records()}
    gap = 100 * np.mean([runs["er", seed] - runs["sgd", seed] for seed in (1, 2)])
    assert gap > 1
    for baseline, expected in (("sgd", f"+{gap:.1f} ±"), ("er", f"−{gap:.1f} ±")):
        first = next(text for text in texts_in(reported / f"figures/paired-{baseline}.svg") if "±" in text)
        assert first.startswith(expected)


def test_certificate_figures_count_the_ledger(small, reported):
    entries = [entry for entry in api.table(small, "ledger").records() if entry["method"] == "renewal-0.2"]
    stages = [[entry["outcome"] for entry in entries if entry["checkpoint"] == stage] for stage in (1, 2, 3)]
    texts = texts_in(reported / "figures/certificates-renewal-0-2.svg")
    assert [t for t in texts if re.fullmatch(r"\d+ of \d+", t)] == [
        f"{s.count('accepted')} of {len(s)}" for s in stages
    ]
    assert "bound 20%" in texts


def test_a_pdf_shows_what_its_svg_shows(reported, tab, tmp_path):
    figure = reported / "figures/payload"
    subprocess.run(
        [program("pdftoppm"), "-r", "96", "-png", "-singlefile", f"{figure}.pdf", tmp_path / "a"], check=True
    )
    tab.visit(figure.with_suffix(".svg"))
    (tmp_path / "b.png").write_bytes(base64.b64decode(tab.call("Page.captureScreenshot")["data"]))
    pdf, svg = (imread(tmp_path / name)[..., :3].mean(axis=2) for name in ("a.png", "b.png"))
    rows, across = (size // 8 for size in pdf.shape)
    coarse = [grey[: 8 * rows, : 8 * across].reshape(rows, 8, across, 8).mean(axis=(1, 3)) for grey in (pdf, svg)]
    assert np.corrcoef(coarse[0].ravel(), coarse[1].ravel())[0, 1] > 0.93


def test_thirteen_methods_differ_by_marker_alone():
    marks = [Style(position).icon() for position in range(13)]
    assert len({(mark["points"], mark["fill"] == mark["stroke"]) for mark in marks}) == 13


def test_a_reader_sorts_opens_a_cell_and_picks_a_baseline(small, reported, tab):
    tab.visit(reported / "page.html")
    records = [record for record in api.table(small).records() if record["remark"] != "diagnostic"]
    scores = sorted(f"{100 * record['final_micro']:06.2f}" for record in records)

    def column():
        return [text.split()[0].zfill(6) for text in tab.texts(".headline td:nth-child(3)")[: len(scores)]]

    assert column() not in (scores, scores[::-1])
    tab.click(".headline th:nth-child(3)")
    assert column() == scores[::-1]
    tab.click(".headline th:nth-child(3)")
    assert column() == scores
    assert {"joint budget-exempt", "er-ace-4 compute-relaxed"} <= set(tab.texts(".headline td:first-child"))

    tab.click(".headline tbody tr:first-child td:nth-child(3) button")
    method = tab.texts("dialog[open] h3")[0].split(" · ")[1]
    runs = [run for run in api.table(small, "runs").records() if run["method"] == method]
    assert tab.texts("dialog td:nth-child(2)") == [f"{100 * run['final_micro']:.2f}%" for run in runs]
    addresses = [
        api.ls(small, f"jobs/digits/{method}/{seed}/{path}").entries[0].address
        for seed in (1, 2)
        for path in ("results.json", "checkpoints/3/predictions")
    ]
    assert tab.texts("dialog td code") == addresses
    tab.click("#cell-close")
    assert not tab.texts("dialog[open]")

    assert tab.texts(".headline tbody tr:last-child .tag") == ["diagnostic"]
    tab.click(".headline tbody tr:last-child td:nth-child(3) button")
    method = tab.texts("dialog[open] h3")[0].split(" · ")[1].removesuffix(" [proposal]")
    proposal = api.ls(small, f"jobs/digits/{method}/2/checkpoints/3/diagnostics/proposal").entries[0].address
    assert tab.texts("dialog td code")[-1] == proposal
    tab.call("Browser.grantPermissions", permissions=["clipboardReadWrite", "clipboardSanitizedWrite"])
    tab.click("dialog tbody tr:last-child td div:last-child .copy")
    assert tab.value("navigator.clipboard.readText()") == proposal
    tab.click("#cell-close")
    assert "final micro" in tab.texts(".terms dt")

    shown = "figure[id^=figure-paired]:not([hidden]) h3"
    assert tab.texts(shown) == ["Paired differences from joint (budget-exempt)"]
    tab.value("baseline.value = 'figure-paired-er'; baseline.dispatchEvent(new Event('change'))")
    assert tab.texts(shown) == ["Paired differences from er"]
    assert tab.complaints() == []
    assert tab.requests() == [(reported / "page.html").as_uri()]


def test_the_page_fits_a_phone(reported, hostile, tab):
    for folder in (reported, hostile):
        tab.visit(folder / "page.html", width=360)
        assert tab.value("document.documentElement.scrollWidth") <= 360
    tab.visit(reported / "page.html", width=360, height=300)
    tab.click("[data-cell]")
    assert tab.value("cell.scrollTop = 9999; cell.scrollTop") > 0
    assert tab.value(
        "document.getElementById('cell-close').getBoundingClientRect().top > cell.getBoundingClientRect().top"
    )


def test_the_keyboard_sorts_a_table_and_can_skip_it(reported, tab):
    tab.visit(reported / "page.html")
    tab.value("document.querySelector('.headline th').focus()")
    tab.press("Enter")
    assert tab.texts(".headline th[aria-sort]") == ["method"]
    tab.value("document.querySelector('.headline .skip').focus()")
    tab.press("Enter")
    tab.press("Tab")
    assert tab.value("document.activeElement.closest('section').id") == "accuracy"


def test_a_printed_table_has_every_heading_on_every_page(reported, tab, tmp_path):
    tab.visit(reported / "page.html")
    headings = tab.value("""
        document.querySelectorAll("body > :not(main), main > :not(#tables)").forEach((part) => part.remove());
        [...document.querySelectorAll("#tables details")]
          .filter((own) => (own.open = ["cost", "summary"].includes(own.querySelector("b").textContent)))
          .flatMap((own) => [...own.querySelectorAll("thead")])
          .map((head) => [...head.querySelectorAll("th")].flatMap((cell) => cell.textContent.split(" ")))
    """)
    (tmp_path / "page.pdf").write_bytes(base64.b64decode(tab.call("Page.printToPDF", paperWidth=8.27)["data"]))
    text = subprocess.run([program("pdftotext"), tmp_path / "page.pdf", "-"], capture_output=True, text=True).stdout
    pages = [set(words) for page in text.split("\f") if "digits" in (words := page.split())]
    assert (len(pages) > 3, len(headings) > 2) == (True, True)
    assert all(any(page >= set(own) for own in headings) for page in pages)
    assert all(any(page >= set(own) for page in pages) for own in headings)


def test_a_cut_table_says_so_shows_every_dataset_and_cannot_be_sorted(small, tab, tmp_path):
    with api.open_capture(small) as capture:
        evidence = Evidence(capture)
        rows = (paired := evidence.tables["paired"]).rows
        other = [row.model_copy(update={"cells": ["other", *row.cells[1:]]}) for row in rows]
        evidence.tables["paired"] = paired.model_copy(update={"rows": [*rows, *other]})
        page = render(evidence, Gallery({}, []), api.verify(small, "bytes"), AuditRequest("bytes"))
    (tmp_path / "page.html").write_text(page, "utf-8")
    tab.visit(tmp_path / "page.html")
    cut = "details:has(.notice)"
    assert "300 of 1,404 rows" in " ".join(tab.texts(f"{cut} summary")[0].split())
    assert Counter(tab.texts(f"{cut} td:first-child")) == {"digits": 150, "other": 150}
    assert tab.texts(f"{cut} .sortable") == []


def test_damage_is_marked_in_every_cell_that_it_touches_and_in_its_dialog(tiny, copy_of, tab, tmp_path):
    store = copy_of(tiny)
    address = api.ls(store, "jobs/digits/er/2/checkpoints/3/predictions").entries[0].address
    flip_byte(next(store.glob(f"arrays/*/{address}/c*")))
    (finding,) = api.report(store, tmp_path / "page.html", "bytes").findings
    tab.visit(tmp_path / "page.html")
    assert tab.texts(".headline [data-touched]:first-child") == ["er"]
    assert len(tab.texts(".scroll:first-of-type [data-touched]:first-child")) == len(finding.cells) > 30
    assert tab.texts(".findings details p")[-1].split("; ") == finding.cells
    tab.click(".headline [data-touched] button")
    assert "checkpoints/3/predictions" in tab.texts("#cell-findings")[0]
    assert tab.texts("dialog tr:has([data-touched]) td:first-child") == ["2"]


def test_names_stay_text_in_the_browser_and_undefined_sorts_last(hostile, tab):
    tab.visit(hostile / "page.html")
    assert tab.texts(".headline td:first-child") == ["diverges", *METHODS]
    assert tab.texts(".headline h3") == [DATASET]
    assert set(CLASSES) <= set(tab.texts("#tables td"))
    assert (len(tab.texts("script")), tab.texts("img")) == (2, [])
    tab.click(".headline tbody tr:nth-child(2) td:nth-child(3) button")
    assert tab.texts("dialog[open] h3") == [f"{DATASET} · {METHODS[0]} · final micro"]
    tab.click("#cell-close")
    for _ in ("descending", "ascending"):
        tab.click(".headline th:nth-child(3)")
        assert tab.texts(".headline td:first-child")[-1] == "diverges"
    assert tab.complaints() == []


def test_names_stay_text_in_figures(hostile):
    assert set(METHODS) <= set(texts_in(hostile / "figures/accuracy.svg"))
    assert all(re.fullmatch(r"[a-z0-9-]+\.(svg|pdf)", file.name) for file in (hostile / "figures").iterdir())
    assert len(list((hostile / "figures").glob("paired*.pdf"))) == len(METHODS)


def test_the_pages_commands_work_with_awkward_names(hostile, monkeypatch):
    page = (hostile / "page.html").read_text(encoding="utf-8")
    monkeypatch.chdir(hostile)
    assert commands_of(page)[0] == ["verify", "it's; here", "--expect", api.status("it's; here").capture_id]
    cell = next(cell for cell in sources_of(page)["cells"] if cell["command"] and METHODS[2] in cell["title"])
    result = sealrun(*shlex.split(cell["command"])[1:])
    assert (result.code, METHODS[2] in result.out) == (0, True)


def test_failed_jobs_stand_beside_the_headline(hostile):
    page = (hostile / "page.html").read_text(encoding="utf-8")
    assert verdict_of(page) == ("partial", "Intact; 2 jobs failed; training was not checked")
    assert f"{DATASET}/diverges/2: " in text_of(page.partition('id="results"')[2].partition("<table")[0])


@pytest.mark.parametrize("damaged", ["seal", "lock", "headline", "results", "marker"])
@pytest.mark.slow(but=["results"])
def test_a_damaged_capture_never_looks_verified(tiny, copy_of, tmp_path, damaged):
    store = copy_of(tiny)
    with api.open_capture(store) as capture:
        keys = {"headline": capture.seal.tables[0].blob.key, "results": capture.jobs[0].results.key}
        keys |= {"seal": "seal.json", "lock": "lock.json", "marker": "sealrun.json"}
    flip_byte(store / keys[damaged])
    page = page_of(store, tmp_path, figures=tmp_path / "figures")
    tone, heading = verdict_of(page)
    assert (tone, heading[:12]) == ("bad", "NOT VERIFIED")
    assert keys[damaged] in page.partition("</header>")[0]
    assert str(tmp_path) not in page
    assert any(text.startswith("NOT VERIFIED") for text in texts_in(tmp_path / "figures/chain.svg"))


def test_a_workers_error_loses_its_paths(tiny, tmp_path, monkeypatch):
    skipped = [f"A check could not finish. No module in {sys.prefix}/lib", "Pass --data-root, as root."]
    verdict = replace(api.verify(tiny, "bytes"), skipped=skipped)
    monkeypatch.setattr("sealrun.report.page.audit", lambda *_: verdict)
    assert "No module in <path> Pass --data-root , as root." in text_of(page_of(tiny, tmp_path))


def test_a_step_that_was_not_reproduced_is_named(tiny, tmp_path, monkeypatch):
    verdict = replace(api.verify(tiny, "bytes"), not_reproduced=["d/m/1: total is 3, and comes out as 4."])
    monkeypatch.setattr("sealrun.report.page.audit", lambda *_: verdict)
    page = page_of(tiny, tmp_path)
    assert verdict_of(page)[0] == "partial"
    assert "Not reproduced d/m/1: total is 3, and comes out as 4." in text_of(page)


def test_a_table_of_another_shape_costs_only_its_figures(tiny):
    with api.open_capture(tiny) as capture:
        evidence = Evidence(capture)
        evidence.tables["curve"] = evidence.tables["latency"]
        gallery = Gallery.of(evidence)
    assert gallery.undrawn == ["accuracy"]
    assert gallery.sections["payload"]


def test_an_unfinished_capture_says_so_and_how_to_finish(tiny, copy_of, tmp_path):
    store = copy_of(tiny)
    (store / "seal.json").unlink()
    result = sealrun("report", store, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert (result.code, verdict_of(page)) == (1, ("bad", "NOT VERIFIED: unfinished"))
    assert ["run", "copy", "--resume"] in commands_of(page)


@pytest.mark.slow
def test_another_capture_than_the_expected_one_is_not_verified(tiny, tmp_path):
    page = page_of(tiny, tmp_path, expect="0" * 64)
    assert verdict_of(page)[0] == "bad"
    assert "NOT the expected capture" in page
    audits = [command for command in commands_of(page) if command[0] == "verify"]
    assert [sealrun(command[0], tiny, *command[2:], "--retrain", 0).code for command in audits] == [1, 1]


def test_the_commands_keep_the_key_and_the_leave_that_an_analysis_needs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(FOLDER / "format-1.pub", "author.pub")
    shutil.unpack_archive(FOLDER / "format-1.zip", "signed")
    (tmp_path / "mine.py").write_text(ANALYSIS)
    api.analyze("signed", "mine.py")
    with api.open_capture("signed") as capture:
        commands = [
            shlex.split(line)[1:] for _, line in checks(Evidence(capture), AuditRequest(key=tmp_path / "author.pub"))
        ]
    first, deepest = (command for command in commands if command[0] == "verify")
    assert (first[-2:], sealrun(*deepest, "--retrain", 0).code) == (["--key", "author.pub"], 0)


@pytest.mark.slow
def test_one_seed_development_and_a_post_lock_analysis_are_labelled(tmp_path):
    store = tmp_path / "capture"
    api.run(store, small_protocol(tmp_path, 'evaluate_on = "validation"'), methods=["sgd", "regions"], seeds=[1])
    analysis = api.analyze(store, "nll-brier")
    page = page_of(store, tmp_path, figures=tmp_path / "figures")
    assert "DEVELOPMENT Evaluated on validation images" in text_of(page.partition("</header>")[0])
    assert "±" not in text_of(page)
    assert "One seed, so there is no interval" in page
    assert any(text.startswith("DEVELOPMENT") for text in texts_in(tmp_path / "figures/paired-sgd.svg"))
    assert f"nll-brier POST-LOCK Analysis {analysis.id}" in text_of(page)


def test_another_study_gets_its_tables_and_none_of_its_code_is_run(tmp_path):
    (tmp_path / "squares.py").write_text(STUDY)
    protocol = 'study = "squares.py:Squares"\ndatasets = ["plane"]\nmethods = ["exact"]\nseeds = [3, 5]\n'
    (tmp_path / "squares.toml").write_text(protocol)
    api.run(tmp_path / "capture", tmp_path / "squares.toml")
    page = page_of(tmp_path / "capture", tmp_path, "default")
    assert verdict_of(page) == ("partial", "Could not check everything: 1 check skipped; training was not checked")
    mean = next(cell for cell in sources_of(page)["cells"] if cell["title"].endswith("area · mean"))
    assert (mean["value"], mean["values"]) == ("17", ["9", "25"])
    assert re.findall(r'<figure id="(.*?)"', page) == ["figure-metric-area", "figure-logged-loss", "figure-chain"]
    assert ["reproduce", "capture", "capture-again", "--run-source"] in commands_of(page)
    assert set(bases_of(page)) == {"only stored, and not recomputed"}


def test_a_script_gets_figures_of_its_metrics_sweep_and_curves_and_each_table_says_what_it_rests_on(tmp_path):
    protocol = """
        command = "sh job.sh {seed} {rate}"
        seeds = [1, 2]
        reported.loss = { pattern = 'loss (.*)' }
        method.tuned.sweep.rate = [1, 30]
    """
    job = "for step in 3 2 1; do echo loss $((step * $2 + $1)); done"
    api.run(tmp_path / "capture", write(tmp_path / "project", {"job.sh": job, "protocol.toml": protocol}))
    page = page_of(tmp_path / "capture", tmp_path, "default", figures=tmp_path / "figures")
    assert bases_of(page) == ["reported by the script"] * 4 + ["from records, which are the author's word"]
    texts = {file.stem: texts_in(file) for file in (tmp_path / "figures").glob("*.svg")}
    assert {"loss (reported)", "2.5 ± 6.4", "31.5 ± 6.4"} <= set(texts["metric-loss"])
    assert ("+29 ± 0" in texts["paired-loss"], "rate (log scale)" in texts["sweep-rate"]) == (True, True)
    with api.open_capture(tmp_path / "capture") as capture:
        assert [curve.values for curve in curves_of(Evidence(capture))["loss"]][::3] == [[4, 3, 2], [92, 62, 32]]


def test_a_row_that_rests_on_two_methods_shows_each_jobs_own_value(tmp_path):
    methods = """
    def score(self, job, inputs, outputs):
        return {"gain": job.seed * (10 if job.method == "b" else 1)}
    def tables(self, jobs):
        names = [*columns("text", "dataset", "method", "baseline"), *columns("number", "gain")]
        rows = [row(["d", "b", "a", 13.5], [job.index for job in jobs])]
        return [Table(name="versus", title="Versus", columns=names, keys=3, rows=rows), *super().tables(jobs)]
    """
    api.run(tmp_path / "capture", study_protocol(tmp_path, methods, 'methods = ["a", "b"]'))
    sources = sources_of(page_of(tmp_path / "capture", tmp_path))
    (cell,) = sources["cells"]
    shown = {sources["jobs"][str(job)]["name"]: value for job, value in zip(cell["jobs"], cell["values"], strict=True)}
    assert (shown, cell["predictions"]) == ({"d/a/1": "1", "d/a/2": "2", "d/b/1": "10", "d/b/2": "20"}, None)


def test_an_imported_folder_in_a_zip_lists_its_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/a&b.txt").write_text("twelve bytes")
    api.import_folder("notes", "capture")
    shutil.make_archive("capture", "zip", "capture")
    page = page_of("capture.zip", tmp_path, "default")
    assert verdict_of(page) == ("good", "Verified")
    assert "a&b.txt 12 B" in text_of(page)
    assert [sealrun(*command).code for command in commands_of(page)] == [0, 0]
    assert snapshot(tmp_path / "files") == snapshot(tmp_path / "notes")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["taken/file"], "exists already"),
        (["new.html", "--figures", "taken"], "exists already"),
        (["copy/page.html"], "inside the capture"),
        (["new.html", "--figures", "copy/figures"], "inside the capture"),
        (["same", "--figures", "same"], "cannot both be"),
    ],
)
def test_nothing_is_overwritten_or_put_into_the_capture(tiny, copy_of, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sealrun.report.page.audit", lambda *_: pytest.fail("The refusal must come first."))
    copy_of(tiny)
    (tmp_path / "taken").mkdir()
    (tmp_path / "taken/file").write_text("mine")
    before = snapshot(tmp_path)
    result = sealrun("report", "copy", *arguments)
    assert (result.code, cause in result.text) == (2, True)
    assert snapshot(tmp_path) == before


def test_the_page_may_go_into_the_folder_of_figures(tiny, tmp_path):
    page_of(tiny, tmp_path / "new", figures=tmp_path / "new")
    assert (tmp_path / "new/accuracy.pdf").is_file()


def test_importing_the_api_loads_no_drawing_library():
    code = "import sys, sealrun.api; print({'matplotlib', 'jinja2'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "set()\n"
