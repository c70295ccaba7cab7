"""How much memory the daemon may use and does use, and keeping it no larger than what it stores."""

import contextlib
import ctypes
import os
import platform
from pathlib import Path

import psutil

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_DEFAULT_SHARE = 0.8
_LIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def return_freed_memory() -> None:
    """By default both allocators hoard what was freed. This must run before Polars loads."""
    os.environ.setdefault("_RJEM_MALLOC_CONF", "muzzy_decay_ms:0")
    if _LIBC:
        _LIBC.mallopt(_M_MMAP_THRESHOLD, 4 * 2**20)
        _LIBC.mallopt(_M_TRIM_THRESHOLD, 32 * 2**20)


def trim() -> None:
    if _LIBC:
        _LIBC.malloc_trim(0)


def default_limit(root: Path = Path("/")) -> int:
    """Of the machine's memory, or of the least limit of the control groups that this process is in."""
    limits = [psutil.virtual_memory().total]
    with contextlib.suppress(FileNotFoundError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers in ("", "memory"):
                name = "memory.limit_in_bytes" if controllers else "memory.max"
                # A container may be shown its own group as the root, under the host's name for it.
                for path in (own := Path(group.lstrip("/")), *own.parents):
                    with contextlib.suppress(OSError, ValueError):
                        limits.append(int((root / "sys/fs/cgroup" / controllers / path / name).read_text()))
    return int(_DEFAULT_SHARE * min(limits))


def resident(*others: int) -> int:
    """The bytes of this process and of those with these ids."""
    total = 0
    for pid in (os.getpid(), *others):
        with contextlib.suppress(psutil.NoSuchProcess):
            total += psutil.Process(pid).memory_info().rss
    return total
