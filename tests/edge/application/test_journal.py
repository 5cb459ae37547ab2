"""The rate limits of the command journal."""

from types import SimpleNamespace

import pytest

from edge.application.journal import (
    MAX_BURST_ENTRIES,
    PLANT_REPEAT_INTERVAL_S,
    REFILL_INTERVAL_S,
    CommandJournal,
)


@pytest.fixture(name="clock")
def create_clock():
    return SimpleNamespace(now=0)


@pytest.fixture(name="entries")
def collect_entries():
    return []


@pytest.fixture(name="journal")
def create_journal(clock, entries):
    return CommandJournal(lambda *entry: entries.append(entry), lambda: clock.now)


def test_journal_limits_flood_and_counts_omitted_entries(journal, clock, entries):
    for index in range(1000):
        journal.record_limited_entry("plant commands", "begin coil", "PLC", f"C{index}")
    actions = [action for action, _, _ in entries]
    assert actions == ["begin coil"] * MAX_BURST_ENTRIES + ["rate limit"]

    journal.record_limited_entry("operator commands", "end coil", "ada", "C999")
    assert entries[-1] == ("end coil", "ada", "C999")

    clock.now += REFILL_INTERVAL_S
    for name in "DE":
        journal.record_limited_entry("plant commands", "begin coil", "PLC", name)
    assert entries[-1][2] == "D (940 earlier plant commands were not journaled)"


def test_journal_omits_repeats_of_plant_refusal(journal, clock, entries):
    for _ in range(500):
        clock.now += 1
        journal.record_plant_refusal("PLC", "write", "line_state is 7")
        journal.record_plant_refusal("PLC", "write", "line_state is 8")
    assert [detail for _, _, detail in entries] == ["line_state is 7", "line_state is 8"]
    clock.now += PLANT_REPEAT_INTERVAL_S
    journal.record_plant_refusal("PLC", "write", "line_state is 7")
    assert entries[2:] == [("write refused", "PLC", "line_state is 7")]


def test_journal_stores_refusal_as_one_bounded_line(journal, entries):
    journal.record_refusal("a\nb", "activate", "\x1b" * 10_000)
    [(_, actor, detail)] = entries
    assert actor == "a\\nb"
    assert detail.isprintable()
    assert len(detail) < 600
