"""glibc calls that keep the daemon's resident memory close to what it uses."""

import ctypes

_M_ARENA_MAX = -8
_libc = ctypes.CDLL(None)


def use_single_arena() -> None:
    """Let threads reuse the frames that other threads freed, which saves about 50 MB."""
    _libc.mallopt(_M_ARENA_MAX, 1)


def release_free_memory() -> None:
    """Return free heap pages to the kernel, such as those of a backlog or a replaced model."""
    _libc.malloc_trim(0)
