import numpy as np

from edge.inspection import frame_broadcaster

FRAME_ROWS = 16
FRAME = np.zeros((FRAME_ROWS, 33), np.uint8)


def test_slow_subscription_accounts_for_every_row(monkeypatch):
    monkeypatch.setattr(frame_broadcaster, "_MAX_QUEUED_BYTES", 3 * FRAME.nbytes)
    subscription = frame_broadcaster.FrameSubscription()
    for _ in range(10):
        subscription.queue.put(FRAME)
    subscription.queue.close()
    *frames, loss = subscription
    assert (len(frames), loss.rows) == (3, 7 * FRAME_ROWS)
