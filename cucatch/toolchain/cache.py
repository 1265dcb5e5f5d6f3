"""The disk cache of plans and twins.

An entry is one file, renamed into place, so concurrent processes need no lock. It carries a
checksum: a damaged entry is a miss. The cache never raises; at worst it forgets.
"""

from __future__ import annotations

import contextlib
import fcntl
import functools
import hashlib
import os
import tempfile
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path

from cucatch.errors import InputError
from cucatch.textio import write_atomically

#: The cache's folder, by default `cucatch` in `$XDG_CACHE_HOME` or `~/.cache`. If it is read-only
#: or mounted noexec, a temporary one stands in.
CACHE_VARIABLE = "CUCATCH_CACHE_DIR"
MAGIC = b"cucatch-cache 2\n"
DEFAULT_LIMIT_MEGABYTES = 2048
NOEXEC_ADVICE = f"set {CACHE_VARIABLE} to a folder that is not mounted noexec"
_SHARDS = 16  # each is kept within its share of the limit, so a store lists only one of them
_TEMPORARY_FOLDERS = ("/tmp", "/var/tmp", "/dev/shm")
_SOURCE_SUFFIXES = (".py", ".ptx", ".h", ".c", ".cpp")


def cache_directory(environ: Mapping[str, str] = os.environ) -> Path:
    """Where files are kept between runs. It may not exist yet."""
    if environ.get(CACHE_VARIABLE):
        return Path(environ[CACHE_VARIABLE]).absolute()
    return Path(environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "cucatch")


def cache_root(environ: Mapping[str, str] = os.environ) -> Path:
    """The cache folder, which exists. A temporary one stands in for one read-only or noexec."""
    return _usable_root(str(cache_directory(environ)))


@functools.cache
def _usable_root(wanted: str) -> Path:
    if _can_hold_programs(wanted):
        return Path(wanted)
    for parent in filter(os.path.isdir, (tempfile.gettempdir(), *_TEMPORARY_FOLDERS)):
        if _can_hold_programs(parent):
            # Code is loaded from the cache, so a folder that somebody else made will not do.
            shared = os.path.join(parent, f"cucatch-cache-{os.getuid()}")
            if _can_hold_programs(shared) and os.lstat(shared).st_uid == os.getuid():
                return Path(shared)
            return Path(tempfile.mkdtemp(prefix="cucatch-cache-", dir=parent))
    # It still serves for PTX. Whoever needs to run something from it says that it cannot.
    return Path(wanted if os.access(wanted, os.W_OK) else tempfile.mkdtemp(prefix="cucatch-cache-"))


def _can_hold_programs(folder: str) -> bool:
    try:
        os.makedirs(folder, mode=0o700, exist_ok=True)
        with tempfile.NamedTemporaryFile(prefix=".cucatch-", dir=folder) as probe:
            os.chmod(probe.name, 0o700)
            return os.access(probe.name, os.X_OK)  # false on a noexec mount
    except OSError:
        return False


@functools.cache
def code_digest() -> str:
    """Changes whenever cucatch's own code does, released or not."""
    package = Path(__file__).resolve().parent.parent
    digest = hashlib.sha256()
    for folder, subfolders, names in os.walk(package):
        subfolders[:] = sorted(set(subfolders) - {"__pycache__"})
        for name in sorted(names):
            if name.endswith(_SOURCE_SUFFIXES):
                with contextlib.suppress(OSError), open(os.path.join(folder, name), "rb") as file:
                    digest.update(name.encode() + b"\0" + file.read())
    return digest.hexdigest()


def make_key(*parts: str) -> str:
    """A key for `parts` under this version of cucatch."""
    digest = hashlib.sha256(code_digest().encode())
    for part in parts:
        data = _encode(part)
        digest.update(len(data).to_bytes(8, "little") + data)
    return digest.hexdigest()


def load(key: str) -> bytes | None:
    path = _entry_path(key)
    try:
        data = path.read_bytes()
    except OSError:
        return None
    start = len(MAGIC) + hashlib.sha256().digest_size
    if data[:start] != _header(key, data[start:]):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # eviction goes by last use
    return zlib.decompress(data[start:])


def store(key: str, data: bytes) -> None:
    payload = zlib.compress(data, 1)
    path = _entry_path(key)
    with contextlib.suppress(OSError, InputError):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, _header(key, payload) + payload)
        _evict(path.parent, keep=path.name)


def build_once(library: Path, build: Callable[[], None]) -> None:
    """Calls `build` unless the library is there. Of processes that start together, one does."""
    if is_sealed(library):
        return
    library.parent.mkdir(parents=True, exist_ok=True)
    with open(library.with_suffix(".lock"), "a") as lock:
        with contextlib.suppress(OSError):  # some cluster file systems have no locks
            fcntl.flock(lock, fcntl.LOCK_EX)
        if not is_sealed(library):
            build()


def seal_library(path: Path) -> None:
    """Appends a checksum, which the loader ignores. A damaged library would crash the program."""
    with open(path, "rb+") as file:
        file.write(hashlib.sha256(file.read()).digest())


def is_sealed(path: Path) -> bool:
    """Whether a library is there, and as `seal_library` left it."""
    try:
        data = path.read_bytes()
    except OSError:
        return False
    size = hashlib.sha256().digest_size
    return data[-size:] == hashlib.sha256(data[:-size]).digest()


def _encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def _header(key: str, payload: bytes) -> bytes:
    return MAGIC + hashlib.sha256(key.encode() + payload).digest()


def _entry_path(key: str) -> Path:
    return cache_root() / "ptx" / key[0] / key


def _limit_bytes() -> int:
    try:
        #: The most that cached plans and twins take, by default {DEFAULT_LIMIT_MEGABYTES:d}. The
        #: least recently used go.
        return int(os.environ["CUCATCH_CACHE_MEGABYTES"]) << 20
    except (KeyError, ValueError):
        return DEFAULT_LIMIT_MEGABYTES << 20


def _evict(shard: Path, keep: str) -> None:
    entries = []
    with os.scandir(shard) as listing:
        for entry in listing:
            with contextlib.suppress(OSError):
                status = entry.stat()
                entries.append((status.st_mtime_ns, status.st_size, entry.name))
    excess = sum(size for _, size, _ in entries) - _limit_bytes() // _SHARDS
    for _, size, name in sorted(entries):
        if excess <= 0:
            break
        if name != keep:
            (shard / name).unlink(missing_ok=True)
            excess -= size
