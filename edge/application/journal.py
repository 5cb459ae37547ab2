"""Journal entries for commands, with rate limits on those that a faulty client can repeat."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

from edge.common.clock import Clock
from edge.common.errors import UserError, escape_unprintable

MAX_BURST_ENTRIES = 60
REFILL_INTERVAL_S = 20
"""After a burst, a category may add one entry in each interval."""
PLANT_REPEAT_INTERVAL_S = 3600
"""A plant's refusal with the same text is journaled once in this time."""
_MAX_DETAIL_LENGTH = 16_000
_MAX_REFUSAL_LENGTH = 500
_MAX_ACTOR_LENGTH = 200

Category = Literal[
    "plant commands",
    "refused plant commands",
    "operator commands",
    "refused operator commands",
    "commands without effect",
    "unauthenticated requests",
]
"""Each category has its own rate limit, so that a flood in one hides nothing in another."""


class JournaledError(UserError):
    """A refusal that is already in the journal, so that a transport must not add it again."""


@dataclass
class _TokenBucket:
    """The allowance of one category. `is_limiting` stays set until the bucket is full again."""

    update_time: float
    token_count: float = MAX_BURST_ENTRIES
    omitted_count: int = 0
    is_limiting: bool = False

    def take_token(self, now: float) -> bool:
        refill_count = (now - self.update_time) / REFILL_INTERVAL_S
        self.token_count = min(MAX_BURST_ENTRIES, self.token_count + refill_count)
        self.update_time = now
        if self.token_count == MAX_BURST_ENTRIES:
            self.is_limiting = False
        if self.token_count < 1:
            return False
        self.token_count -= 1
        return True


class CommandJournal:
    """Writes journal entries as single lines of bounded length. It is thread-safe.

    Args:
        add_entry: Stores an action, its actor and its detail, without waiting for the disk.
    """

    def __init__(self, add_entry: Callable[[str, str, str], None], clock: Clock) -> None:
        self._add_entry = add_entry
        self._clock = clock
        self._lock = threading.RLock()
        self._buckets: dict[Category, _TokenBucket] = {}
        self._plant_refusal_times: dict[tuple[str, str, str], float] = {}

    def record_entry(self, action: str, actor: str, detail: str) -> None:
        """Add an entry that no rate limit may omit."""
        self._add_entry(
            action, _clean_text(actor, _MAX_ACTOR_LENGTH), _clean_text(detail, _MAX_DETAIL_LENGTH)
        )

    def record_limited_entry(
        self, category: Category, action: str, actor: str, detail: str
    ) -> bool:
        """Add an entry unless its category is over the limit, and return whether it was added."""
        with self._lock:
            now = self._clock()
            bucket = self._buckets.setdefault(category, _TokenBucket(now))
            if not bucket.take_token(now):
                bucket.omitted_count += 1
                if not bucket.is_limiting:
                    bucket.is_limiting = True
                    notice = f"too many {category}: only one in {REFILL_INTERVAL_S} s is journaled"
                    self.record_entry("rate limit", actor, notice)
                return False
            if bucket.omitted_count:
                detail += f" ({bucket.omitted_count} earlier {category} were not journaled)"
                bucket.omitted_count = 0
            self.record_entry(action, actor, detail)
            return True

    def record_refusal(
        self,
        actor: str,
        action: str,
        reason: str,
        category: Category = "refused operator commands",
    ) -> bool:
        """Add a refusal under the action `ACTION refused`, and return whether it was added."""
        detail = _clean_text(reason, _MAX_REFUSAL_LENGTH)
        return self.record_limited_entry(category, f"{action} refused", actor, detail)

    def record_plant_refusal(self, actor: str, action: str, reason: str) -> None:
        """Add a refusal of input that a PLC or a broker may repeat on every cycle."""
        key = actor, action, reason
        with self._lock:
            now, refusal_times = self._clock(), self._plant_refusal_times
            while refusal_times:
                oldest_key = next(iter(refusal_times))
                if now - refusal_times[oldest_key] < PLANT_REPEAT_INTERVAL_S:
                    break
                del refusal_times[oldest_key]
            if key in refusal_times:
                return
            if self.record_refusal(actor, action, reason, "refused plant commands"):
                refusal_times[key] = now

    @contextlib.contextmanager
    def record_errors(self, actor: str, action: str, subject: str) -> Iterator[None]:
        """Journal a `UserError` from the block as a refusal, and raise it as `JournaledError`."""
        try:
            yield
        except UserError as error:
            self.record_refusal(actor, action, f"{subject}: {error}")
            raise JournaledError(str(error)) from error


def _clean_text(text: str, max_length: int) -> str:
    text = escape_unprintable(text)
    return text if len(text) <= max_length else f"{text[:max_length]}... (truncated)"
