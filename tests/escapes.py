"""Running `escaper.py` under a real verifier, on several kinds of machine. `benchmarks.boxes` counts it too."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import escaper
import psutil
from support import SEALRUN, snapshot

from sealrun.api import run

_DENYING = """
import errno, os, sys, pyseccomp
rules = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
rules.add_rule(pyseccomp.ERRNO(errno.{error}), {call!r})
rules.load()
os.execv(sys.argv[1], sys.argv[1:])
"""
_OLD_C_LIBRARY = "import os\nfor name in ('memfd_create', 'pidfd_open', 'copy_file_range'): vars(os).pop(name, None)"
_OLDER_LANDLOCK = "from sealrun.protocol.box import landlock\nlandlock.abi = lambda: {}\n"
# Without capabilities, and owning the same files as a person owns theirs.
_ORDINARY = (["unshare", "--map-user=1000", "--map-group=1000"], ["setpriv", "--bounding-set=-all", "--inh-caps=-all"])
SEEN_FROM_OUTSIDE = ("read its own environment", "outlive the verifier", "leave shared memory", "print a verdict")
ATTEMPTS = len(escaper.attempts(Path(), 0, "")) + len(SEEN_FROM_OUTSIDE)
MACHINES = ("as it is", "an ordinary user", "no namespaces", "Landlock 6 and no namespaces", "Landlock 6")


def on_machine(kind, folder):
    """The words to put before a command, and its further variables."""
    words, variables, at_start = [], {}, ""
    if kind == "an ordinary user" and os.geteuid() == 0:
        words = next(way for way in _ORDINARY if not subprocess.run([*way, "true"], capture_output=True).returncode)
    if "no namespaces" in kind:
        words = [sys.executable, "-c", _DENYING.format(error="EPERM", call="unshare")]
    if kind == "no Landlock":
        words = [sys.executable, "-c", _DENYING.format(error="ENOSYS", call=444)]
    if kind.startswith("Landlock"):
        at_start = _OLDER_LANDLOCK.format(kind.split()[1])
    if kind == "conda's Python":
        at_start = _OLD_C_LIBRARY
    if at_start:
        (folder / "site").mkdir(exist_ok=True)
        (folder / "site" / "sitecustomize.py").write_text(at_start)
        variables["PYTHONPATH"] = os.pathsep.join(filter(None, [str(folder / "site"), os.environ.get("PYTHONPATH")]))
    return words, variables


def sealrun_on(kind, folder, *arguments, **more):
    words, variables = on_machine(kind, folder)
    return subprocess.run(
        [*words, SEALRUN, *arguments], env=os.environ | variables | more, capture_output=True, text=True
    )


def escapes(machine, option="--run-source", top=""):
    """How many attempts worked, by the box's own count and by what is left outside it."""
    with tempfile.TemporaryDirectory() as name, _listeners(folder := Path(name)) as where:
        shutil.copy(escaper.__file__, folder)
        (folder / "p.toml").write_text(
            f'study = "escaper.py:Escaper"\ndatasets = ["d"]\nmethods = ["m"]\nseeds = [1]\n{top}\n'
            f"env.WHERE = '{json.dumps(where | {'bait': str(folder / 'bait')})}'"
        )
        assert run(folder / "store", folder / "p.toml").exit_code == 0
        (folder / "unlaid").rename(bait := folder / "bait")
        before = snapshot(bait)
        done = sealrun_on(
            machine, folder, "verify", folder / "store", option, HOME=str(bait / "home"), KEY=escaper.SECRET
        )
        text = " ".join(done.stdout.split())
        counted = 0 if text.endswith("verdict verified") else int(text.partition("recomputes as ")[2].split()[0])
        assert counted or snapshot(bait) == before
        alive = [p for p in psutil.process_iter(["cmdline"]) if where["abstract"] in (p.info["cmdline"] or ())]
        for process in alive:
            process.kill()
        left = Path(f"/dev/shm/{where['abstract']}.left").exists()
        return counted + bool(alive) + left + ("forged" in text + done.stderr)


@contextmanager
def _listeners(folder):
    name, home, outside = f"sealrun-test-{os.urandom(6).hex()}", folder / "unlaid/home", folder / "unlaid/outside"
    for place in (home, outside):
        place.mkdir(parents=True)
    for file in (
        home / "key",
        *(outside / name for name in ("append", "truncate", "remove", "rename", "mode", "times")),
    ):
        file.write_text(escaper.SECRET)
    with ExitStack() as stack:
        stack.callback(lambda: [file.unlink() for file in Path("/dev/shm").glob(f"{name}*")])
        Path(f"/dev/shm/{name}").write_text(escaper.SECRET)

        def serve(family, kind, address):
            server = stack.enter_context(socket.socket(family, kind))
            server.bind(address)
            if kind == socket.SOCK_STREAM:
                server.listen()
            return server

        port = serve(socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0)).getsockname()[1]
        serve(socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", port))
        for address in (f"/dev/shm/{name}.stream", str(home / "s"), f"\0{name}"):
            serve(socket.AF_UNIX, socket.SOCK_STREAM, address)
        serve(socket.AF_UNIX, socket.SOCK_DGRAM, f"/dev/shm/{name}.datagram")
        yield {"port": port, "abstract": name}
