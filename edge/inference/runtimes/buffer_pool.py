"""Sharing of a GPU runtime's few slots, each a stream with its buffers, among many threads."""

from collections.abc import Iterator
from contextlib import contextmanager
from queue import Queue
from typing import TypeVar

SLOT_COUNT = 3
"""While one window is computed, the next is uploaded and the previous one is downloaded."""
GPU_THREAD_COUNT = 2 * SLOT_COUNT
"""One thread for each slot, and as many again that decode results in the meantime."""

_SlotT = TypeVar("_SlotT")


@contextmanager
def acquire_slot(free_slots: "Queue[_SlotT]") -> Iterator[_SlotT]:
    """Wait for a free slot, and return it to the queue on exit."""
    slot = free_slots.get()
    try:
        yield slot
    finally:
        free_slots.put(slot)
