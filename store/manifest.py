"""Frozen, strictly typed records, and the one JSON spelling that each has."""

import json
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from . import limits
from .errors import Damaged, Refused, UnknownFormat

FORMAT = 1

Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]


class Model(BaseModel):
    # Validators are built on first use, since each command needs only a few.
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False, defer_build=True)


class Manifest(Model):
    """A record that is stored on its own. Each subclass adds a literal `kind`."""

    format: Literal[1] = FORMAT


M = TypeVar("M", bound=Model)


def canonical(value: Any) -> bytes:
    """ASCII JSON with sorted keys and no white space."""
    return json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False).encode()


def encode(model: Model) -> bytes:
    data = canonical(model.model_dump())
    if excess := _excess(data):
        raise Refused(f"The {type(model).__name__} record {excess}. Store bulky data as arrays.")
    return data


def decode(data: bytes, model: type[M], key: str) -> M:
    """Parse `data`, which was read from `key`. Any spelling but the canonical one is damage."""
    if excess := _excess(data):
        raise Damaged(key, excess)
    try:
        plain = json.loads(data)
        # Writing it again exposes duplicate keys, which two readers could resolve differently.
        if canonical(plain) != data:
            raise Damaged(key, "is not canonical JSON (it has a duplicate key, or another spelling)")
    except RecursionError:
        raise Damaged(key, "is nested too deeply") from None
    except ValueError:
        raise Damaged(key, "is not valid JSON") from None
    version = plain.get("format") if isinstance(plain, dict) else None
    if type(version) is int and version > FORMAT:
        raise UnknownFormat(
            f"{key} is in capture format {version}, and this sealrun reads format {FORMAT}. Upgrade sealrun."
        )
    del plain
    try:
        return model.model_validate_json(data)
    except ValidationError as error:
        first = error.errors(include_input=False, include_url=False)[0]
        where = ".".join(map(str, first["loc"]))[:200]
        raise Damaged(key, f"is not a valid {model.__name__} record ({where}: {first['msg']})") from None


def _excess(data: bytes) -> str | None:
    if len(data) > limits.OBJECT_BYTES:
        return f"is larger than the limit of {limits.OBJECT_BYTES // limits.MIB} MiB"
    if len(data) > limits.MANIFEST_VALUES and sum(map(data.count, b",[{")) > limits.MANIFEST_VALUES:
        return f"holds more than the limit of {limits.MANIFEST_VALUES:,} values"
    return None
