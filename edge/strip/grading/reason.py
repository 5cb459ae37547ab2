"""The verdicts, and the reasons that lead to them."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

Verdict = Literal["pass", "incomplete", "hold", "reject", "ungraded"]


class VerdictReason(NamedTuple):
    """One reason why a coil does not pass.

    Attributes:
        verdict: The verdict that this reason alone would give.
        text: The explanation for the operator.
        event_ids: The first events that violate the rule, if the reason is a rule violation.
        is_periodic: Whether the violated rule applies only to periodic defects.
    """

    verdict: Verdict
    text: str
    event_ids: Sequence[int] = ()
    is_periodic: bool = False
