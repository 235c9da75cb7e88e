"""Page faults on large tensors cost more than the arithmetic on them, so let the process reuse what it frees."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def keep_freed_memory() -> None:
    """Have glibc keep freed blocks of up to 1 GB for reuse. Other C libraries are left as they are."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 1 << 30)
        libc.mallopt(_M_TRIM_THRESHOLD, 1 << 30)
        libc.mallopt(_M_ARENA_MAX, 1)  # a thread's own arena would hold no block over 64 MB


def release_freed_memory() -> None:
    """In a server, long-lived photos pin the gaps between them, so what was kept must be given back now and then."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
