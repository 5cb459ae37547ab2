"""An alarm that waits for acknowledgement."""

from typing import Literal, NamedTuple

AlarmKind = Literal["defect", "not inspecting"]


class Alarm(NamedTuple):
    """One raised alarm.

    Attributes:
        number: Increases with each alarm, so that an acknowledgement can be limited to the alarms
            that the operator has seen.
        time: When it was raised, in ISO 8601 UTC.
        event: The id of the defect event that caused it, if any.
    """

    number: int
    kind: AlarmKind
    text: str
    time: str
    event: int | None = None
