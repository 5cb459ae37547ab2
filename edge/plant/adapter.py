"""The interface that every plant protocol implements."""

from typing import Protocol

from edge.application.application import Application
from edge.domain.link_status import LinkStatus


class PlantAdapter(Protocol):
    """Connects the application to the plant over one protocol.

    The constructor validates the settings and binds any port, so that a configuration error stops
    the daemon before it stores anything.
    """

    def start(self, application: Application) -> None:
        """Start serving on a background thread."""

    def stop(self) -> None:
        """Stop serving and release the port. It is safe to call before `start`, and twice."""

    def get_link_status(self) -> LinkStatus:
        """Return the state of the connection to the plant. Any thread may call it."""
