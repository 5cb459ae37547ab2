"""Merging of the events that adjacent cameras on one face report for the same defect."""

from dataclasses import dataclass, field

from edge.strip.position.calibration import CoilRegion
from edge.strip.tracking.event_tracker import Event

_ALONG_TOLERANCE_M = 0.05
_ACROSS_TOLERANCE_MM = 20
"""How far two cameras may disagree. One that cannot see the edge misses the strip's wander."""
_RETENTION_DISTANCE_M = 3
"""How far the slowest camera must pass a closed event before the event is discarded."""
_MAX_RETAINED_EVENTS = 1000


@dataclass(eq=False)
class _DuplicateGroup:
    events_by_id: dict[int, Event] = field(default_factory=dict)


class CrossCameraMerger:
    """Merges duplicate events on one face of one coil.

    In each group of duplicates, the event with the lowest ID takes the extent of the whole group,
    and the others are withdrawn.
    """

    def __init__(self, camera_names: list[str]) -> None:
        self._inspected_length_m = dict.fromkeys(camera_names, 0.0)
        self._groups_by_event_id: dict[int, _DuplicateGroup] = {}

    def merge_events(
        self, camera_name: str, inspected_length_m: float, events: list[Event]
    ) -> list[Event]:
        """Return the events to store instead of one camera's new or updated events.

        Args:
            camera_name: The camera that reported the events.
            inspected_length_m: That camera's current distance from the coil's head.
            events: Its events. The result may also contain updates to other cameras' events.
        """
        groups = self._groups_by_event_id
        output_events: dict[int, Event] = {}
        for event in events:
            group = groups.setdefault(event.id, _DuplicateGroup())
            group.events_by_id[event.id] = event._replace(crop=None)
            duplicate_groups = {groups[event_id] for event_id in self._find_duplicate_ids(event)}
            for other_group in duplicate_groups - {group}:
                group.events_by_id |= other_group.events_by_id
                groups |= dict.fromkeys(other_group.events_by_id, group)
            for merged_event in _merge_group(group):
                crop = event.crop if merged_event.id == event.id else None
                if crop is None and merged_event.id in output_events:
                    crop = output_events[merged_event.id].crop
                output_events[merged_event.id] = merged_event._replace(crop=crop)
        self._inspected_length_m[camera_name] = inspected_length_m
        self._discard_old_events(min(self._inspected_length_m.values()) - _RETENTION_DISTANCE_M)
        return list(output_events.values())

    def _find_duplicate_ids(self, event: Event) -> list[int]:
        return [
            event_id
            for event_id, group in self._groups_by_event_id.items()
            if (candidate := group.events_by_id[event_id]).camera != event.camera
            and candidate.class_name == event.class_name
            and "withdrawn" not in (candidate.state, event.state)
            and _are_regions_adjacent(candidate.region, event.region)
        ]

    def _discard_old_events(self, cutoff_m: float) -> None:
        """Discard events of closed groups that end before `cutoff_m` or exceed the count limit."""
        excess_count = len(self._groups_by_event_id) - _MAX_RETAINED_EVENTS
        for index, (event_id, group) in enumerate(list(self._groups_by_event_id.items())):
            events = group.events_by_id.values()
            if all(event.state != "open" for event in events) and (
                index < excess_count
                or all((event.region.end_m or 0) < cutoff_m for event in events)
            ):
                del self._groups_by_event_id[event_id]


def _are_regions_adjacent(first: CoilRegion, second: CoilRegion) -> bool:
    """Return whether two fully calibrated regions overlap or lie within the tolerances."""
    if None in first or None in second:
        return False
    along_distance_m = max(first.start_m or 0, second.start_m or 0) - min(
        first.end_m or 0, second.end_m or 0
    )
    across_distance_mm = max(first.left_mm or 0, second.left_mm or 0) - min(
        first.right_mm or 0, second.right_mm or 0
    )
    return along_distance_m < _ALONG_TOLERANCE_M and across_distance_mm < _ACROSS_TOLERANCE_MM


def _merge_group(group: _DuplicateGroup) -> list[Event]:
    """Return the group's events as they should be stored."""
    events = [group.events_by_id[event_id] for event_id in sorted(group.events_by_id)]
    active_events = [event for event in events if event.state != "withdrawn"]
    if len(active_events) < 2:
        return events
    starts_m, ends_m, lefts_mm, rights_mm, areas_mm2 = zip(
        *(event.region for event in active_events), strict=True
    )
    primary_event = active_events[0]._replace(
        region=CoilRegion(
            min(starts_m), max(ends_m), min(lefts_mm), max(rights_mm), max(areas_mm2)
        ),
        score=max(event.score for event in active_events),
        state="open" if any(event.state == "open" for event in active_events) else "closed",
    )
    duplicates = [event for event in events if event.id != primary_event.id]
    return [primary_event, *(event._replace(state="withdrawn") for event in duplicates)]
