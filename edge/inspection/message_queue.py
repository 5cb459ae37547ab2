"""The bounded queue between a camera's producer thread and its recorder thread."""

import math
import queue
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from edge.common.clock import Clock
from edge.inspection.messages import EndOfStream, Heartbeat, PipelineMessage

_HEARTBEAT_INTERVAL_S = 0.2


def run_producer_and_recorder(
    messages: Iterator[PipelineMessage],
    record_message: Callable[[PipelineMessage], None],
    queue_depth: int,
    stop_event: threading.Event,
    clock: Clock,
) -> None:
    """Iterate `messages` on a new thread, and record them on the calling thread.

    Args:
        queue_depth: How many messages the producer may be ahead of the recorder.
        stop_event: Set if recording fails, so that the source ends and the producer can finish.
    """
    # The producer holds one more message while it waits for a free slot.
    message_queue: queue.Queue[PipelineMessage | EndOfStream] = queue.Queue(max(1, queue_depth - 1))

    def enqueue_messages() -> None:
        last_enqueue_time = -math.inf
        try:
            for message in messages:
                # A heartbeat occupies a slot, so it is sent only when no other message has been.
                is_heartbeat_due = clock() - last_enqueue_time > _HEARTBEAT_INTERVAL_S
                if is_heartbeat_due or not isinstance(message, Heartbeat):
                    message_queue.put(message)
                    last_enqueue_time = clock()
        finally:
            message_queue.put(EndOfStream())

    # The thread is always joined, since one that is inside a runtime at exit aborts the process.
    with ThreadPoolExecutor(1, "producer") as executor:
        producer = executor.submit(enqueue_messages)
        try:
            while not isinstance(message := message_queue.get(), EndOfStream):
                record_message(message)
        except BaseException:
            stop_event.set()
            while not isinstance(message_queue.get(), EndOfStream):
                pass
            raise
        producer.result()
