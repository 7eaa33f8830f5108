"""A real MinIO on loopback, and the fixtures that point sealrun at it."""

import atexit
import hashlib
import hmac
import http.client
import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import closing, suppress
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

import pytest

ACCESS_KEY, SECRET_KEY, REGION = "tester-key-4f1c9a", "tester-secret-b7e02d5c31", "us-east-1"
BUCKET, PUBLIC_BUCKET = "private", "public"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_until(condition, what, seconds=60):
    """The first true value of `condition()`. The limit only ends a hang."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.02)
    return value


def aws_variables(port):
    return {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ALLOW_HTTP": "true",
        "AWS_REGION": REGION,
        "AWS_ACCESS_KEY_ID": ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
    }


def foreign_variables():
    """The developer's own settings, which could send a test's requests somewhere else."""
    return [name for name in os.environ if name.startswith(("AWS_", "SEALRUN_S3_")) or name.lower().endswith("_proxy")]


class Minio:
    def __init__(self, folder):
        self.port = free_port()
        settings = {"ROOT_USER": ACCESS_KEY, "ROOT_PASSWORD": SECRET_KEY}
        settings |= dict.fromkeys(("UPDATE", "CALLHOME_ENABLE", "BROWSER"), "off")
        self._process = subprocess.Popen(
            ["minio", "server", str(Path(folder, "data")), "--quiet", "--address", f"127.0.0.1:{self.port}"],
            env={"PATH": os.environ["PATH"], "HOME": str(folder)} | {f"MINIO_{k}": v for k, v in settings.items()},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        try:
            wait_until(lambda: self._make_bucket(BUCKET), "MinIO answers")
            assert self._make_bucket(PUBLIC_BUCKET)
            grant = {
                "Effect": "Allow",
                "Principal": {"AWS": ["*"]},
                "Action": ["s3:GetObject", "s3:ListBucket"],
                "Resource": [f"arn:aws:s3:::{PUBLIC_BUCKET}", f"arn:aws:s3:::{PUBLIC_BUCKET}/*"],
            }
            policy = json.dumps({"Version": "2012-10-17", "Statement": [grant]}).encode()
            assert self.request("PUT", PUBLIC_BUCKET, policy, "policy=") == 204
        except BaseException:
            self.close()
            raise

    def request(self, method, path, body=b"", query=""):
        """A signed request past sealrun, which can neither make buckets nor overwrite nor delete."""
        now = datetime.now(UTC).strftime("%Y%m%dT%H%M%SZ")
        payload, scope = hashlib.sha256(body).hexdigest(), f"{now[:8]}/{REGION}/s3/aws4_request"
        headers = {"host": f"127.0.0.1:{self.port}", "x-amz-content-sha256": payload, "x-amz-date": now}
        lines = [method, f"/{path}", query, *(f"{k}:{v}" for k, v in headers.items()), "", ";".join(headers), payload]
        signed = ["AWS4-HMAC-SHA256", now, scope, hashlib.sha256("\n".join(lines).encode()).hexdigest()]
        key = f"AWS4{SECRET_KEY}".encode()
        for part in (*scope.split("/"), "\n".join(signed)):
            key = hmac.digest(key, part.encode(), "sha256")
        proof = f"Credential={ACCESS_KEY}/{scope}, SignedHeaders={';'.join(headers)}, Signature={key.hex()}"
        headers["authorization"] = f"AWS4-HMAC-SHA256 {proof}"
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)) as connection:
            connection.request(method, f"/{path}?{query}".removesuffix("?"), body, headers)
            with connection.getresponse() as response:
                return response.status

    def close(self):
        self._process.kill()
        self._process.wait()

    def _make_bucket(self, name):
        assert self._process.poll() is None, "MinIO ended while starting"
        with suppress(OSError):
            return self.request("PUT", name) == 200


@cache
def _shared_server():
    """One for each test process. A session fixture would start one for each module that imports it."""
    folder = tempfile.mkdtemp(prefix="minio-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    server = Minio(folder)
    atexit.register(server.close)
    return server


def running_minio():
    if shutil.which("minio") is None:
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("There is no `minio` on PATH. Install conda-forge's minio-server to test buckets.")
    return _shared_server()


def point_at(port, monkeypatch):
    for name in foreign_variables():
        monkeypatch.delenv(name)
    for name, value in aws_variables(port).items():
        monkeypatch.setenv(name, value)


def new_prefix(bucket=BUCKET):
    return f"s3://{bucket}/{os.urandom(6).hex()}"


@pytest.fixture
def minio(monkeypatch):
    server = running_minio()
    point_at(server.port, monkeypatch)
    return server


@pytest.fixture
def bucket(minio):
    """The address of an empty prefix."""
    return new_prefix()
