import threading
import time

from edge.common.synchronization import WakeupEvent, wait_for_event


def test_wakeup_event_remembers_set_and_resets_after_wait():
    event = WakeupEvent()
    event.set()
    start_time = time.monotonic()
    event.wait(30)
    wakeup_time = time.monotonic()
    event.wait(0.05)
    assert wakeup_time - start_time < 10
    assert time.monotonic() - wakeup_time >= 0.05


def test_wait_for_event_returns_whether_event_is_set():
    event = threading.Event()
    assert not wait_for_event(event, 0.01)
    threading.Timer(0.01, event.set).start()
    assert wait_for_event(event, 30)
