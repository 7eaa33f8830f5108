"""The source files that a lock binds, by module path, and whether a capture's may be run."""

import importlib.util
from collections.abc import Iterable, Mapping
from pathlib import Path

from ..store import limits
from ..store.addresses import digest_of
from ..store.errors import Refused
from ..store.names import check_path, refuse_clashes
from .phrases import abridged
from .records import Lock

PACKAGES = ("api", "cli", "methods", "protocol", "store", "verify")
OWN = "sealrun/"

Sources = dict[str, bytes]


def installed_sources() -> Sources:
    """sealrun's own files, under the same paths from a wheel as from a checkout."""
    sources = {}
    for package in PACKAGES:
        spec = importlib.util.find_spec(f"sealrun.{package}")
        assert spec and spec.origin
        folder = Path(spec.origin).parent
        for file in (*folder.rglob("*.py"), *folder.rglob("*.toml")):
            relative = file.relative_to(folder)
            if not _is_hidden(relative):
                sources[f"{OWN}{package}/{relative.as_posix()}"] = file.read_bytes()
    return sources


def user_sources(folder: Path, files: Iterable[str], patterns: Iterable[str]) -> Sources:
    """The named files and the patterns' matches, by their paths from the protocol's folder."""
    paths = set(map(_below_protocol, files))
    for pattern in patterns:
        # pathlib's bare ** matches only folders before Python 3.13.
        found = folder.glob(_below_protocol(pattern + "/*" if pattern.endswith("**") else pattern))
        matches = [file.relative_to(folder) for file in found if file.is_file()]
        # A wildcard must not publish .env or .git by accident.
        matches = [match.as_posix() for match in matches if not _is_hidden(match) or match.as_posix() == pattern]
        if not matches:
            raise Refused(f"The sources pattern {pattern!r} matches no file in {folder}. Correct or remove it.")
        paths.update(matches)
    refuse_clashes(paths)
    for path in paths:
        if not (folder / path).is_file():
            raise Refused(f"There is no file {path} in {folder}. Paths start from the protocol file's folder.")
        if path.casefold().startswith((OWN, "sealrun.py")):
            raise Refused(f"{path} would hide sealrun's own package. Rename it.")
        if (folder / path).stat().st_size > limits.OBJECT_BYTES:
            raise Refused(f"{path} is over {limits.OBJECT_BYTES >> 20} MiB, the limit for a source. Make it an input.")
    return {path: (folder / path).read_bytes() for path in sorted(paths)}


def unfamiliar_sources(lock: Lock, familiar: Mapping[str, bytes]) -> list[str]:
    """The locked files that differ from `familiar`, or that only one side has. Users' files come first."""
    ours = {path: digest_of(data) for path, data in familiar.items()}
    theirs = {path: file.blob.digest for path, file in lock.sources.items()}
    different = [path for path in ours.keys() | theirs.keys() if ours.get(path) != theirs.get(path)]
    return sorted(different, key=lambda path: (path.startswith(OWN), path))


def trust_cure(paths: list[str]) -> str:
    return f"Read {abridged(paths, 8)} (`sealrun get STORE lock/source FOLDER`), then pass --trust-source."


def require_trust(lock: Lock, familiar: Mapping[str, bytes], trust_source: bool) -> None:
    if not trust_source and (paths := unfamiliar_sources(lock, familiar)):
        raise Refused(f"This would run captured code that is not the installed sealrun's.\n{trust_cure(paths)}")


def _is_hidden(path: Path) -> bool:
    return any(part.startswith(".") or part == "__pycache__" for part in path.parts)


def _below_protocol(path: str) -> str:
    try:
        return check_path(path.replace("\\", "/").removeprefix("./"))
    except ValueError:
        raise Refused(f"The source {path!r} must be a relative path below the protocol file's folder.") from None
