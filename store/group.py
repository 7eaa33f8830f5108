"""Arrays under readable names, as one read-only Zarr group whose every read is checked."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Mapping
from functools import lru_cache

import zarr
from zarr.abc.store import ByteRequest
from zarr.abc.store import Store as ZarrStore
from zarr.core.buffer import Buffer, BufferPrototype
from zarr.storage import MemoryStore

from . import zarr_layout
from .manifest import canonical
from .refs import ArrayRef
from .store import Store

_GROUP = canonical({"zarr_format": 3, "node_type": "group"})


def open_group(store: Store, arrays: Mapping[str, ArrayRef]) -> zarr.Group:
    return zarr.open_group(_NamedArrays(store, arrays), mode="r", zarr_format=3, use_consolidated=False)


class _NamedArrays(ZarrStore):
    def __init__(self, store: Store, arrays: Mapping[str, ArrayRef]) -> None:
        super().__init__(read_only=True)
        self._arrays = arrays
        self._chunk_files = lru_cache(maxsize=1)(lambda path: store.read_chunk_files(arrays[path]))
        self._children: dict[str, set[str]] = {"": set()}
        for path in arrays:
            while path:
                path, _, name = path.rpartition("/")
                self._children.setdefault(path, set()).add(name)
        self._reading = asyncio.Lock()

    supports_writes = supports_deletes = property(lambda _: False)  # pyright: ignore
    supports_listing = property(lambda _: True)  # pyright: ignore

    def __eq__(self, other: object) -> bool:
        return other is self

    def _names(self, path: str) -> list[str]:
        if path in self._arrays:
            return [*(chunk.name for chunk in zarr_layout.chunks(self._arrays[path])), "zarr.json"]
        return [*sorted(self._children[path]), "zarr.json"] if path in self._children else []

    async def exists(self, key: str) -> bool:
        path, _, name = key.rpartition("/")
        return name in self._names(path) and (name == "zarr.json" or path in self._arrays)

    async def get(self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None) -> Buffer | None:
        if not await self.exists(key):
            return None
        path, _, name = key.rpartition("/")
        if name == "zarr.json":
            data = zarr_layout.metadata(self._arrays[path]) if path in self._arrays else _GROUP
        else:
            async with self._reading:
                data = (await asyncio.to_thread(self._chunk_files, path))[self._names(path).index(name)]
        return await MemoryStore({key: prototype.buffer.from_bytes(data)}).get(key, prototype, byte_range)

    async def get_partial_values(
        self, prototype: BufferPrototype, key_ranges: Iterable[tuple[str, ByteRequest | None]]
    ) -> list[Buffer | None]:
        return [await self.get(key, prototype, byte_range) for key, byte_range in key_ranges]

    async def set(self, key: str, value: Buffer) -> None:
        self._check_writable()

    async def delete(self, key: str) -> None:
        self._check_writable()

    async def list_dir(self, prefix: str) -> AsyncIterator[str]:
        for name in self._names(prefix.strip("/")):
            yield name

    async def list_prefix(self, prefix: str) -> AsyncIterator[str]:
        for path in (*self._children, *self._arrays):
            for name in self._names(path):
                key = f"{path}/{name}".lstrip("/")
                if key.startswith(prefix) and await self.exists(key):
                    yield key

    def list(self) -> AsyncIterator[str]:
        return self.list_prefix("")
