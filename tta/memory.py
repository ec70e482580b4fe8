"""Two places where a short run loses time to memory management."""

import ctypes
import gc
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_KEPT_BLOCK_BYTES = 2**28
_KEPT_TOTAL_BYTES = 2**30


def keep_freed_memory() -> None:
    """Stop glibc from returning each volume to the kernel, only to fault it in again for the next."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, _KEPT_BLOCK_BYTES)
        libc.mallopt(_M_TRIM_THRESHOLD, _KEPT_TOTAL_BYTES)
        libc.mallopt(_M_ARENA_MAX, 1)  # a thread's own arena is trimmed whatever the threshold


@contextmanager
def lasting_objects() -> Iterator[None]:
    """For a program's imports. The collector would search torch's objects often, and again at exit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
