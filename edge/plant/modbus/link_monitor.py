"""Derives the state of the Modbus link from the PLC's requests."""

import math
import time
from collections.abc import Callable, Collection

from edge.domain.link_status import LinkStatus

_LINK_TIMEOUT_S = 10
"""The link is down after this long without a request, and for this long after a rejected write."""


class LinkMonitor:
    """Tracks whether a PLC is polling. One thread updates it, and any thread may read `status`."""

    def __init__(self, writer_hosts: Collection[str], log_warning: Callable[[str], None]) -> None:
        self._writer_hosts = writer_hosts
        self._log_warning = log_warning
        self._last_request_time = -math.inf
        self._last_rejection_time = -math.inf
        self.status = LinkStatus("Modbus", False, "no request has been received from a PLC")

    def record_request(self, host: str) -> None:
        # A read-only client, such as a historian, does not show that the PLC is connected.
        if self._writer_hosts and host not in self._writer_hosts:
            return
        self._last_request_time = time.monotonic()
        is_connected = self._last_request_time - self._last_rejection_time > _LINK_TIMEOUT_S
        self.status = LinkStatus(self.status.name, is_connected, self.status.detail)

    def record_rejected_write(self, reason: str) -> None:
        self._last_rejection_time = time.monotonic()
        self._mark_disconnected(f"rejected a write: {reason}")

    def check_timeout(self) -> None:
        idle_s = time.monotonic() - self._last_request_time
        if self.status.is_connected and idle_s > _LINK_TIMEOUT_S:
            self._mark_disconnected(f"no request from the PLC for over {_LINK_TIMEOUT_S} s")

    def _mark_disconnected(self, detail: str) -> None:
        self.status = LinkStatus(self.status.name, False, detail)
        self._log_warning(detail)
