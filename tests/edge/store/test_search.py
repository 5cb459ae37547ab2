"""Searches of events and coils, compared with plain Python filters."""

import itertools
from collections import Counter

import numpy as np
import pytest

from edge.store.reviews import Author, review_events
from edge.store.search import SearchQuery, find_coils, find_events, get_hourly_trend
from edge.store.write_batch import WriteBatch
from tests.support.record_factories import NO_SCRATCHES_RULES, make_event, run_store_task, save_coil
from tests.support.stored_records import read_stored_events


@pytest.fixture
def coil_ids(store):
    """Four coils with 120 random events. The first and third have scratches; the last is open."""
    rng = np.random.default_rng(0)
    coil_ids = [
        save_coil(store, name=name, rules=NO_SCRATCHES_RULES, end=False)
        for name in ["Ab-1", "ab-2", "x%_'", "ab-2"]
    ]
    for event_id in range(1, 121):
        coil_id = int(rng.choice(coil_ids))
        class_name = str(rng.choice(["patches", "scratches"] if coil_id % 2 else ["patches"]))
        state = "withdrawn" if event_id % 11 == 0 else "closed"
        event = make_event(event_id, coil_id, class_name=class_name, state=state, crop=None)
        # The times are not in id order, as if the system clock were stepped back and forth.
        time = f"2027-01-01T0{rng.integers(6)}:{rng.integers(10, 60)}:00.000Z"
        batch = WriteBatch()
        batch.add_events([event], time)
        store.submit_batch(batch)
    store.submit_batch(WriteBatch(ended_coil_ids=coil_ids[:3]))
    run_store_task(store, review_events, [3, 14, 15, 92], Author("QA", "a note"), "dismissed")
    return coil_ids


@pytest.mark.parametrize("coil_index_max_events", [0, 10**6])
def test_find_events_matches_python_filter_for_every_pair_of_criteria(
    store, coil_ids, monkeypatch, coil_index_max_events
):
    monkeypatch.setattr("edge.store.search._COIL_INDEX_MAX_EVENTS", coil_index_max_events)
    events = read_stored_events(store.data_dir)
    verdicts = dict(zip(coil_ids, ["hold", "pass", "hold", "open"], strict=True))
    predicates = {
        ("text", "AB"): lambda event: "ab" in event["coil"].lower(),
        ("text", "%"): lambda event: event["coil_id"] == coil_ids[2],
        ("coil", "ab-2"): lambda event: event["coil"] == "ab-2",
        ("class", "scratches"): lambda event: event["class"] == "scratches",
        ("verdict", "hold"): lambda event: verdicts[event["coil_id"]] == "hold",
        ("verdict", "open"): lambda event: verdicts[event["coil_id"]] == "open",
        ("review", "none"): lambda event: event["review"] is None,
        ("review", "dismissed"): lambda event: event["review"] == "dismissed",
        ("since", "2027-01-01T03:30+01:00"): lambda event: event["time"] >= "2027-01-01T02:30",
        ("until", "2027-01-01T04:30Z"): lambda event: event["time"] < "2027-01-01T04:30",
        ("before", 70): lambda event: event["id"] < 70,
    }

    def compare_searches(db):
        for criteria in map(dict, itertools.combinations(predicates, 2)):
            expected = [
                event
                for event in events
                if all(predicates[criterion](event) for criterion in criteria.items())
            ]
            assert find_events(db, SearchQuery(last=20, **criteria)) == expected[-20:], criteria

    run_store_task(store, compare_searches)


@pytest.mark.usefixtures("coil_ids")
def test_get_hourly_trend_omits_dismissed_events(store):
    trend = run_store_task(store, get_hourly_trend, SearchQuery())
    counts = {
        (class_name, hour): count
        for class_name, counts_by_hour in trend.items()
        for hour, count in counts_by_hour.items()
    }
    assert counts == Counter(
        (event["class"], f"{event['time'][:13]}:00Z")
        for event in read_stored_events(store.data_dir)
        if not event["review"]
    )


def test_find_coils_filters_by_class(store, coil_ids):
    coils = run_store_task(store, find_coils, SearchQuery(**{"class": "scratches"}))
    assert [coil["id"] for coil in coils] == coil_ids[::2]
