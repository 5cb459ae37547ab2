import numpy as np
import pytest

from edge.capture.frame_queue import BoundedFrameQueue
from edge.domain.frames import FrameLoss

FRAME = np.zeros((10, 10), np.uint8)


def get_item(queue):
    item, _ = queue.get(timeout_s=0)
    return item


def test_full_queue_drops_until_half_empty_and_reports_one_loss():
    queue = BoundedFrameQueue(max_bytes=4 * FRAME.nbytes, overflow_detail="overflow")
    for _ in range(6):
        queue.put(FRAME)
    get_item(queue)
    queue.put(FRAME)  # The frame would fit, but the queue is not yet half empty.
    get_item(queue)
    get_item(queue)
    queue.put(FRAME)
    assert get_item(queue) is FRAME
    assert get_item(queue) == FrameLoss("dropped", "overflow", 30)
    assert get_item(queue) is FRAME
    assert get_item(queue) is None


def test_full_queue_keeps_markers_in_order():
    queue = BoundedFrameQueue(max_bytes=FRAME.nbytes, overflow_detail="overflow")
    for item in (FRAME, FRAME, "marker"):
        queue.put(item)
    assert get_item(queue) is FRAME
    assert get_item(queue) == FrameLoss("dropped", "overflow", 10)
    assert get_item(queue) == "marker"


def test_closed_queue_delivers_remaining_items_before_eof():
    queue = BoundedFrameQueue(max_bytes=FRAME.nbytes, overflow_detail="overflow")
    queue.put(FRAME)
    queue.put(FRAME)
    queue.close()
    assert get_item(queue) is FRAME
    assert get_item(queue) == FrameLoss("dropped", "overflow", 10)
    with pytest.raises(EOFError):
        get_item(queue)
