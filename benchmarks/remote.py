"""Buckets and clusters, on a MinIO and a Dask cluster of its own on loopback. Needs `minio` and `rclone` on PATH."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from unittest import mock

from dask_cluster import Cluster
from faulty_proxy import Proxy
from minio_server import ACCESS_KEY, SECRET_KEY, Minio, aws_variables, foreign_variables, new_prefix
from trivial_study import trivial_protocol

from sealrun.api import status

from .timing import REPOSITORY, SEALRUN

Row = tuple[str, str, str]

DELAY_SECONDS = 0.03
WORKERS = 2
# rclone's defaults are 4 transfers and 8 checkers. This gives it as many as sealrun uses.
RCLONE_TUNED = ("--transfers", "64", "--checkers", "64")


def measure(setting) -> Iterator[Row]:
    scratch = setting.scratch
    yield from _many_jobs(scratch)
    if missing := [name for name in ("minio", "rclone") if not shutil.which(name)]:
        yield "buckets and clusters", f"not measured: no {' or '.join(missing)} on PATH", ""
        return
    with closing(Minio(scratch / "minio")) as minio, _pointed_at(minio.port):
        original = new_prefix()
        yield from _dask_against_local(scratch, original)
        _sealrun("copy", original, scratch / "capture")
        yield from _against_rclone(scratch / "capture", original)
        yield from _with_delay(minio, scratch / "capture", original)
        yield from _requests(minio, scratch)


def _many_jobs(scratch: Path, few: int = 1_000, many: int = 10_000) -> Iterator[Row]:
    def run(jobs: int) -> float:
        protocol = trivial_protocol(scratch / f"study-{jobs}", jobs // 10, methods=10)
        return _sealrun("run", scratch / f"jobs-{jobs}", "--protocol", protocol, "--workers", WORKERS)

    short, long = run(few), run(many)
    yield (
        f"{many:,} trivial jobs in a folder, {WORKERS} workers",
        f"{long:.1f} s against {short:.1f} s for {few:,}: {long / short:.1f}×; "
        f"{(long - short) / (many - few) * 1e3:.1f} ms for each further job",
        f"at most {many / few:g}×",
    )


def _dask_against_local(scratch: Path, original: str) -> Iterator[Row]:
    with closing(Cluster(scratch / "cluster")) as cluster:
        cluster.add_workers(*[{}] * WORKERS)
        rounds = [
            (
                _sealrun("run", store, "--protocol", "demo", "--workers", WORKERS),
                _sealrun("run", placed := new_prefix(), "--protocol", "demo", "--scheduler", cluster.address),
            )
            for store in (original, new_prefix(), new_prefix())
        ]
        local, dask = map(statistics.median, zip(*rounds, strict=True))
        digests = [[job.results_digest for job in status(store).jobs] for store in (original, placed)]
        assert digests[0] == digests[1], "Dask's results differ from the local ones"
        yield (
            f"demo protocol ({len(digests[0])} jobs) on MinIO, {WORKERS} Dask workers against {WORKERS} local",
            f"{dask:.1f} s against {local:.1f} s: {dask / local:.2f}×",
            "at most 1.10×",
        )
        protocols = [trivial_protocol(scratch / f"study-{jobs}", jobs) for jobs in (10, 210)]
        short, long = (
            _sealrun("run", new_prefix(), "--protocol", p, "--scheduler", cluster.address) for p in protocols
        )
        yield f"a trivial job on MinIO, {WORKERS} Dask workers", f"{(long - short) * 5:.0f} ms for each further job", ""


def _against_rclone(folder: Path, stored: str) -> Iterator[Row]:
    sizes = [file.stat().st_size for file in folder.rglob("*") if file.is_file()]
    what = f"{len(sizes):,} keys, {sum(sizes) / 1e6:.0f} MB"

    def new_folder() -> Path:
        return Path(tempfile.mkdtemp(dir=folder.parent))

    contests = (
        ("verify --bytes-only on MinIO", ["verify", "--bytes-only"], ["check", "--download", folder], lambda: [stored]),
        ("copy to MinIO", ["copy"], ["copy"], lambda: [folder, new_prefix()]),
        ("copy from MinIO", ["copy"], ["copy"], lambda: [stored, new_folder()]),
    )
    for name, ours, theirs, places in contests:
        rounds = [
            (_sealrun(*ours, *places()), *(_rclone(*theirs, *places(), *options) for options in ((), RCLONE_TUNED)))
            for _ in range(3)
        ]
        own, plain, tuned = map(statistics.median, zip(*rounds, strict=True))
        yield (
            f"{name} ({what}) against rclone {theirs[0]}",
            f"{own:.2f} s against {plain:.2f} s: {own / plain:.2f}×; with 64 streams rclone takes {tuned:.2f} s",
            "at most 1×",
        )


def _with_delay(minio: Minio, folder: Path, stored: str) -> Iterator[Row]:
    """Both figures are through the proxy, so that they differ by the delay alone."""
    commands: dict[str, Callable[[], float]] = {
        "verify --bytes-only": lambda: _sealrun("verify", "--bytes-only", stored),
        "copy to MinIO": lambda: _sealrun("copy", folder, new_prefix()),
        "copy from MinIO": lambda: _sealrun("copy", stored, tempfile.mkdtemp(dir=folder.parent)),
    }
    for name, command in commands.items():
        with _delayed(minio, 0):
            near = command()
        with _delayed(minio, DELAY_SECONDS):
            far = command()
        yield (
            f"{name}, {DELAY_SECONDS * 1e3:.0f} ms added to each request",
            f"{far:.2f} s against {near:.2f} s: {far / near:.2f}×",
            "at most 2×",
        )


def _requests(minio: Minio, scratch: Path) -> Iterator[Row]:
    def count(*arguments: object) -> Counter[str]:
        with closing(Proxy(minio.port)) as proxy, _pointed_at(proxy.port):
            _sealrun("run", new_prefix(), *arguments)
        return Counter(request.kind for request in proxy.requests)

    def row(name: str, few: Counter[str], more: Counter[str], further: int) -> Row:
        each = ", ".join(f"{(more[kind] - few[kind]) / further:.1f} {kind}" for kind in ("PUT", "GET"))
        return f"requests for each {name}", f"{each}; {few.total():,} requests for the smaller run", ""

    few, more = (count("--protocol", trivial_protocol(scratch / f"study-{n}", n)) for n in (1, 21))
    yield row("trivial job", few, more, 20)
    few, more = (count("--protocol", "demo", "--methods", "er", "--seeds", seeds) for seeds in ("1", "1,2,3"))
    yield row("`er` job of the demo protocol", few, more, 2)


@contextmanager
def _pointed_at(port: int) -> Iterator[None]:
    with mock.patch.dict(os.environ):
        for name in foreign_variables():
            del os.environ[name]
        os.environ.update(aws_variables(port))
        yield


@contextmanager
def _delayed(minio: Minio, seconds: float) -> Iterator[None]:
    command = [sys.executable, REPOSITORY / "tests" / "faulty_proxy.py", str(minio.port), str(seconds)]
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as proxy,
        _pointed_at(int(proxy.stdout.readline())),
    ):
        yield


def _sealrun(*arguments: object) -> float:
    return _timed([SEALRUN, *arguments], dict(os.environ))


def _rclone(*arguments: object) -> float:
    settings = {
        "PROVIDER": "Minio",
        "ENDPOINT": os.environ["AWS_ENDPOINT_URL"],
        "ACCESS_KEY_ID": ACCESS_KEY,
        "SECRET_ACCESS_KEY": SECRET_KEY,
        "NO_CHECK_BUCKET": "true",
    }
    variables = {"PATH": os.environ["PATH"]} | {f"RCLONE_S3_{name}": value for name, value in settings.items()}
    return _timed(["rclone", "--config", "", *(str(a).replace("s3://", ":s3:") for a in arguments)], variables)


def _timed(command: list[object], variables: dict[str, str]) -> float:
    started = time.perf_counter()
    done = subprocess.run(list(map(str, command)), env=variables, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return time.perf_counter() - started
