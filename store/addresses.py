"""An object's digest and key. Quick to import, unlike the records that hold them."""

from blake3 import blake3

OBJECTS = "objects"


def digest_of(data: bytes | memoryview) -> str:
    return blake3(data).hexdigest()


def object_key(digest: str) -> str:
    return f"{OBJECTS}/{digest[:2]}/{digest}"


def object_identity(digest: str, size: int) -> str:
    return f"{digest} {size}"
