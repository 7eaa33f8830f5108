"""The Python and library versions that results depend on, and the hardware, which is only noted."""

import ast
import platform
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache, lru_cache
from importlib import metadata
from pathlib import Path

from ...store.errors import Refused
from ..box.machine import usable_cores
from ..capture.attempts import JobRecord
from ..capture.records import NUMERICAL, OWN, Environment, Hardware, Lock, without_label
from ..phrases import abridged
from .interpreters import Interpreter, package_key

FOR_BOXES = (*NUMERICAL, "blake3", "chardet", "google-crc32c", "platformdirs", "psutil", "pydantic", "zstandard")
"""Those of sealrun's requirements that a box with a Python study in it loads."""
# Libraries that start no threads when imported, and are slow enough to be worth loading before a fork.
_PRELOADABLE = ("numpy", "scipy", "sklearn", "torch", "pandas")


def current_environment(python: Interpreter, imported: Iterable[str], numerical: bool) -> Environment:
    """Each library that a user's source imports, with all that it requires, and perhaps sealrun's numerical ones."""
    packages = {name: metadata.version(name) for name in NUMERICAL * numerical}
    packages |= python.with_requirements(python.owners_of(map(_top_level, imported)))
    return Environment(python=python.version, packages=packages)


def further_packages(python: Interpreter, modules: Iterable[str], lock: Lock) -> dict[str, str]:
    """Those behind the modules that a job asked for, which the lock does not have."""
    owners = python.owners_of(set(modules) - local_modules(lock.sources))
    if not lock.environment or not owners:
        return {}
    known = set(map(package_key, lock.environment.packages))
    if not lock.plan.runs_programs:  # Its box had loaded these for sealrun's own sake.
        owners -= set(map(package_key, python.with_requirements(FOR_BOXES)))
    found = python.with_requirements(owners - known)
    return {name: version for name, version in found.items() if package_key(name) not in known}


def needed_environment(lock: Lock, records: Iterable[JobRecord]) -> Environment | None:
    """The lock's, with what these jobs turned out to need as well."""
    further = {
        name: version for record in records if record.outcome for name, version in record.outcome.packages.items()
    }
    return lock.environment and lock.environment.model_copy(update={"packages": further | lock.environment.packages})


def all_imports(sources: Mapping[str, bytes]) -> set[str]:
    """The modules that a user's source names."""
    files = (data for path, data in sources.items() if path.endswith(".py") and not path.startswith(OWN))
    imported = {name for data in files for name in _imports(data)}
    return imported | ({"torch"} if "sealrun.methods.pytorch" in imported else set())


def local_modules(paths: Iterable[str]) -> set[str]:
    """Those that a user's files put before any library's. A folder without an __init__.py comes after."""
    modules = (re.fullmatch(r"(?:src/)?(\w+)(?:\.py|/__init__\.py)", path) for path in paths)
    return {found[1] for found in modules if found}


def users_imports(sources: Mapping[str, bytes]) -> set[str]:
    """The modules that a user's source names, and that are not among the sources."""
    local = local_modules(sources)
    return {name for name in all_imports(sources) if _top_level(name) not in local}


def worth_preloading(modules: Iterable[str]) -> list[str]:
    def wanted(name: str) -> bool:
        package, _, rest = name.partition(".")
        public = "." not in rest and (not rest.startswith("_") or name == "torch._dynamo")
        return package == "sealrun" or (package in _PRELOADABLE and public)

    return sorted(filter(wanted, set(modules)))


def environment_here(locked: Environment, python: Interpreter) -> Environment:
    """The locked packages' versions on this machine."""
    versions = {name: version for name in locked.packages if (version := python.version_of(name))}
    return Environment(python=python.version, packages=versions)


def drift(locked: Environment, here: Environment) -> list[str]:
    """Python's patch level, and a build label such as `+cpu`, count as the machine and not as drift."""
    found = []
    if locked.minor_python != here.minor_python:
        found.append(f"python {locked.python} locked, {here.python} here")
    for name, version in sorted(locked.packages.items()):
        if without_label(version) != without_label(installed := here.packages.get(name, "missing")):
            found.append(f"{name} {version} locked, {installed} here")
    return found


def refuse_drift(locked: Environment | None, python: Interpreter, other_cure: str = "") -> None:
    if locked and (found := drift(locked, environment_here(locked, python))):
        changes = abridged(found, 12, "; ")
        raise Refused(f"The environment has drifted from the lock: {changes}.{other_cure}\n{install_line(locked)}")


def pin(name: str, version: str) -> str:
    return f"{name}=={without_label(version)}"


def install_line(locked: Environment) -> str:
    pins = " ".join(pin(name, version) for name, version in sorted(locked.packages.items()))
    python = f"Python {locked.minor_python}"
    return f"With {python}, run: pip install {pins}" if pins else f"Run it with {python}"


@cache
def hardware() -> Hardware:
    cpu = platform.machine()
    with suppress(OSError, StopIteration), Path("/proc/cpuinfo").open() as lines:
        cpu = next(line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return Hardware(cpu=cpu, cores=usable_cores(), system=f"{platform.system()} {platform.machine()}")


@cache
def release() -> str:
    return metadata.version("sealrun")


def _top_level(module: str) -> str:
    return module.partition(".")[0]


@lru_cache(maxsize=8192)
def _imports(source: bytes) -> list[str]:
    return list(_named_modules(source))


def _named_modules(source: bytes) -> Iterator[str]:
    with suppress(SyntaxError, ValueError, RecursionError):  # Importing the file reports this better.
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                yield from (f"{node.module}.{alias.name}" for alias in node.names)
                yield node.module
