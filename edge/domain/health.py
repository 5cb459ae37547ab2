"""The health of a camera or of the whole appliance."""

from typing import Literal, NamedTuple

HealthState = Literal["finished", "idle", "inspecting", "starting", "not inspecting"]
"""In order of increasing severity."""


class Health(NamedTuple):
    """A health state, with its cause in plain text."""

    state: HealthState
    reason: str = ""

    @property
    def is_healthy(self) -> bool:
        """Whether the strip is being inspected, or there is no strip to inspect."""
        return self.state not in ("starting", "not inspecting")
