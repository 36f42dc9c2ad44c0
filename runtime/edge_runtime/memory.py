"""A process-wide setting of glibc's allocator, for programs that own their process."""

import ctypes
import sys

_TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -4, -8


def keep_freed_memory(megabytes: int) -> None:
    """Reuse up to that much freed memory. By default each large block is mapped anew, at a page fault for every 4 kB.

    That takes most of the time of decoding a progressive JPEG, and a third of a training step.
    """
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "gnu_get_libc_version"):
        libc.mallopt(_MMAP_MAX, 0)
        libc.mallopt(_ARENA_MAX, 1)  # Other threads' arenas map their large blocks all the same.
        libc.mallopt(_TRIM_THRESHOLD, megabytes << 20)
