"""The effect of reviews on events, verdicts and the outbox."""

import pytest

from edge.common.errors import UserError
from edge.store.outbox import get_pending_messages
from edge.store.reader import get_events_by_id
from edge.store.reviews import (
    Author,
    NoteRequiredError,
    get_review_history,
    review_events,
    undo_review,
)
from edge.store.search import count_events_by_class, get_coil_detail
from tests.support.record_factories import (
    DEFAULT_COVERAGE,
    NO_SCRATCHES_RULES,
    make_event_fields,
    run_store_task,
    save_coil,
)

AUTHOR = Author("QA")
AUTHOR_WITH_NOTE = Author("QA", "oil, not steel")


def get_event(store, event_id):
    [event] = run_store_task(store, get_events_by_id, [event_id])
    return event


def confirm_first_event(store, *, class_name=None, box_px=None):
    return run_store_task(store, review_events, [1], AUTHOR, "confirmed", class_name, box_px)


def test_lifting_hold_requires_note_and_is_recorded_and_published(store):
    events = [make_event_fields(5), make_event_fields(9)]
    coil_id = save_coil(store, events, name="A", rules=NO_SCRATCHES_RULES)
    result = run_store_task(store, review_events, [1], AUTHOR, "dismissed")
    assert result["coils"][0]["verdict"] == "hold"
    messages = run_store_task(store, get_pending_messages, 0, 99)
    with pytest.raises(NoteRequiredError, match="from hold to pass"):
        run_store_task(store, review_events, [2], AUTHOR, "accepted")
    assert get_event(store, 2)["review"] is None
    assert run_store_task(store, get_pending_messages, 0, 99) == messages

    run_store_task(store, review_events, [2], AUTHOR_WITH_NOTE, "accepted")
    coil = run_store_task(store, get_coil_detail, coil_id)
    first_verdict, *_, last_verdict = coil["verdicts"]
    assert (first_verdict["verdict"], first_verdict["person"]) == ("hold", None)
    assert last_verdict["verdict"] == "pass"
    assert (last_verdict["person"], last_verdict["note"]) == AUTHOR_WITH_NOTE
    assert last_verdict["basis"]["models"] == ["net abc"]
    assert coil["classes"] == {"scratches": 1}
    event_message, coil_message = run_store_task(
        store, get_pending_messages, messages[-1].sequence_number, 99
    )
    assert event_message.record["review"] == "accepted"
    assert coil_message.record["verdict"] == "pass"


def test_lifting_hold_of_open_coil_requires_note(store):
    save_coil(store, [make_event_fields(5)], name="A", rules=NO_SCRATCHES_RULES, end=False)
    with pytest.raises(NoteRequiredError):
        confirm_first_event(store, class_name="a new class")


def test_reclassification_keeps_model_class_and_is_undone_in_reverse_order(store):
    events = [make_event_fields(5, "patches")]
    coil_id = save_coil(store, events, name="A", rules=NO_SCRATCHES_RULES)
    original_event = get_event(store, 1)
    first_action = confirm_first_event(store, class_name="weld")["action"]
    second_action = confirm_first_event(store, class_name="scratches")["action"]
    event = get_event(store, 1)
    assert (event["class"], event["model_class"]) == ("scratches", "patches")

    with pytest.raises(UserError, match="reviewed again since"):
        run_store_task(store, undo_review, first_action, AUTHOR_WITH_NOTE)
    with pytest.raises(NoteRequiredError):
        run_store_task(store, undo_review, second_action, AUTHOR)
    run_store_task(store, undo_review, second_action, AUTHOR_WITH_NOTE)
    run_store_task(store, undo_review, first_action, AUTHOR)
    assert get_event(store, 1) == original_event
    assert run_store_task(store, count_events_by_class, coil_id) == {"patches": 1}
    history = run_store_task(store, get_review_history, 1)
    assert [entry["undoes"] for entry in history] == [None, None, second_action, first_action]


@pytest.mark.parametrize(
    ("state", "expected_message"), [("open", "may still grow"), ("withdrawn", "no defect 2")]
)
def test_review_events_changes_nothing_if_one_event_is_invalid(store, state, expected_message):
    save_coil(store, [make_event_fields(5), make_event_fields(6, state=state)], end=False)
    with pytest.raises(UserError, match=expected_message):
        run_store_task(store, review_events, [1, 2], AUTHOR_WITH_NOTE, "dismissed")
    assert run_store_task(store, get_review_history, 1) == []


@pytest.mark.parametrize(
    ("drive_side", "expected_range_mm"), [("left", (290, 325)), ("right", (295, 330))]
)
def test_box_correction_updates_region_and_verdict(store, drive_side, expected_range_mm):
    coverage = DEFAULT_COVERAGE._replace(drive_side=drive_side)
    rules = [{"min_length_mm": 120}]
    save_coil(store, [make_event_fields(5)], name="A", rules=rules, coverage=coverage)
    corrected_box = 390, 4980, 425, 5110
    assert confirm_first_event(store, box_px=corrected_box)["coils"][0]["verdict"] == "hold"
    event = get_event(store, 1)
    assert (event["box_px"], event["model_box_px"]) == (corrected_box, (400, 5000, 420, 5100))
    assert (event["start_m"], event["end_m"]) == (4.98, 5.11)
    assert (event["left_mm"], event["right_mm"]) == expected_range_mm


def test_box_correction_keeps_extent_outside_crop(store):
    events = [make_event_fields(5, length_m=20)]
    save_coil(store, events, name="A", rules=[{"min_length_mm": 1000}])
    confirm_first_event(store, box_px=(405, 5010, 415, 5100))
    assert get_event(store, 1)["box_px"] == (405, 5010, 415, 25_000)
    with pytest.raises(UserError, match="within the defect's crop"):
        confirm_first_event(store, box_px=(0, 5010, 415, 5100))
