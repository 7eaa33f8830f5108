"""A store in a folder. Content is synced under a temporary name, then linked into place."""
# Plain strings and os calls, since pathlib would double the cost of a small object.

import errno
import os
import stat
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from .errors import Damaged, StorageError

STAGING = ".staging"

# O_NONBLOCK, so that a named pipe in a stranger's capture cannot hang the reader.
_READ = os.O_RDONLY | sum(getattr(os, flag, 0) for flag in ("O_NOFOLLOW", "O_NONBLOCK", "O_BINARY"))
_CREATE = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
_NO_HARD_LINKS = {errno.EPERM, errno.EOPNOTSUPP, errno.ENOTSUP, errno.ENOSYS, errno.EINVAL}
_LINK = "is a symbolic link, which sealrun does not follow inside a capture"


class LocalBackend:
    writers = 16

    def __init__(self, root: Path) -> None:
        self.location = os.path.abspath(root)
        self.readers = min(os.cpu_count() or 1, 8)
        self._staging = f"{self.location}/{STAGING}"
        self._real_folders = {""}
        self._unsynced: set[str] = set()
        self._sync_lock = threading.Lock()
        self._staged = False

    def read(self, key: str, limit: int) -> bytes | None:
        try:
            self._refuse_linked_folders(key)
            descriptor = os.open(f"{self.location}/{key}", _READ)
            try:
                status = os.fstat(descriptor)
                if not stat.S_ISREG(status.st_mode):
                    raise Damaged(key, "is not a regular file")
                if status.st_size > limit:
                    raise Damaged(key, f"has {status.st_size:,} bytes, where at most {limit:,} belong")
                data = os.read(descriptor, status.st_size)
                while len(data) < status.st_size and (more := os.read(descriptor, status.st_size - len(data))):
                    data += more
                return data
            finally:
                os.close(descriptor)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            if error.errno == errno.ELOOP:
                raise Damaged(key, _LINK) from None
            raise self._failure("read", key, error) from None

    def create(self, key: str, data: bytes) -> bool:
        final = f"{self.location}/{key}"
        try:
            created = not os.path.lexists(final) and self._publish(key, data)
        except OSError as error:
            raise self._failure("write", key, error) from None
        # Also when it was there: the process that made it may not have synced its name yet.
        with self._sync_lock:
            while key:
                key = key.rpartition("/")[0]
                self._unsynced.add(f"{self.location}/{key}")
        return created

    def sync(self) -> None:
        with self._sync_lock:
            try:
                for folder in self._unsynced:
                    sync_folder(folder)
            except OSError as error:
                raise self._failure("sync", "its folders", error) from None
            self._unsynced.clear()

    def keys(self, folder: str = "") -> Iterator[str]:
        waiting = [f"{folder}/" if folder else ""]
        while waiting:
            prefix = waiting.pop()
            try:
                with os.scandir(f"{self.location}/{prefix}") as scan:
                    entries = [(prefix + entry.name, entry.is_dir(follow_symlinks=False)) for entry in scan]
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError as error:
                raise self._failure("list", prefix or "its files", error) from None
            waiting.extend(f"{key}/" for key, is_folder in entries if is_folder and key != STAGING)
            yield from (key for key, is_folder in entries if not is_folder)

    def is_empty(self) -> bool:
        try:
            return set(os.listdir(self.location)) <= {STAGING}
        except FileNotFoundError:
            return True
        except OSError as error:
            raise self._failure("list", "the files", error) from None

    def close(self) -> None:
        if self._staged:
            with suppress(OSError):  # Another writer may be using it.
                os.rmdir(self._staging)

    def _publish(self, key: str, data: bytes) -> bool:
        with suppress(FileNotFoundError):
            self._refuse_linked_folders(key)
        temporary = f"{self._staging}/{os.urandom(12).hex()}"
        try:
            with open(self._open_staged(temporary), "wb") as file:
                file.write(data)
                file.flush()
                sync_file(file.fileno())
            final = f"{self.location}/{key}"
            if key.rpartition("/")[0] not in self._real_folders:
                os.makedirs(os.path.dirname(final), exist_ok=True)
            return name_once(temporary, final)
        finally:
            with suppress(OSError):
                os.unlink(temporary)

    def _open_staged(self, temporary: str) -> int:
        if not self._staged and os.path.islink(self._staging):
            raise Damaged(STAGING, _LINK)
        self._staged = True
        for _ in range(100):  # A writer that closes may remove the folder between the two calls.
            try:
                return os.open(temporary, _CREATE, 0o666)
            except FileNotFoundError:
                _make_durable_folder(self.location)
                with suppress(FileExistsError):
                    os.mkdir(self._staging)
        return os.open(temporary, _CREATE, 0o666)

    def _refuse_linked_folders(self, key: str) -> None:
        folder = key.rpartition("/")[0]
        if folder not in self._real_folders:
            self._refuse_linked_folders(folder)
            if stat.S_ISLNK(os.lstat(f"{self.location}/{folder}").st_mode):
                raise Damaged(key, f"lies in {folder}, which {_LINK}")
            self._real_folders.add(folder)

    def _failure(self, action: str, key: str, error: OSError) -> StorageError:
        return StorageError(f"Could not {action} {key} in {self.location}: {error.strerror}.")


def name_once(temporary: str, final: str) -> bool:
    """Give a finished file its name, unless that name is taken. The temporary name may remain."""
    try:
        if sys.platform == "win32":
            os.rename(temporary, final)  # Never replaces a file on Windows.
        else:
            os.link(temporary, final)
    except FileExistsError:
        return False
    except OSError as error:
        if sys.platform == "win32" or error.errno not in _NO_HARD_LINKS:
            raise
        return _rename_under_lock(temporary, final)
    return True


def _rename_under_lock(temporary: str, final: str) -> bool:
    """For file systems with no hard links, such as exFAT. The kernel frees a dead writer's lock."""
    import fcntl

    folder = os.open(os.path.dirname(final), os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        if os.path.lexists(final):
            return False
        os.rename(temporary, final)
        return True
    finally:
        os.close(folder)


def sync_file(descriptor: int) -> None:
    if sys.platform == "darwin":
        import fcntl

        # There, fsync stops at the drive's cache. Network volumes offer nothing more.
        with suppress(OSError):
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


def sync_folder(folder: str) -> None:
    if sys.platform == "win32":  # Windows cannot open a folder, and NTFS journals names itself.
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # Some network file systems have no folder sync.
            raise
    finally:
        os.close(descriptor)


def _make_durable_folder(folder: str) -> None:
    if not os.path.isdir(folder):
        parent = os.path.dirname(folder)
        _make_durable_folder(parent)
        os.makedirs(folder, exist_ok=True)
        sync_folder(parent)
