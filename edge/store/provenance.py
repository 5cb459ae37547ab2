"""A coil's published record with the setup and the journal entries that its verdict rests on."""

import sqlite3

from edge.common.settings import Settings
from edge.store.journal import get_coil_journal
from edge.store.records import CoilDetail, JournalRecord
from edge.store.verdicts import get_grading_context
from edge.strip.grading.setup import SetupChange


class CoilProvenance(CoilDetail):
    """A coil with all its verdicts, its setup and the journal entries made while it ran.

    `setup` holds the settings at the coil's head, and is empty for a coil of release 0.3 or
    earlier. `journal_count` includes the entries that `journal` omits.
    """

    setup: Settings
    setup_changes: list[SetupChange]
    journal: list[JournalRecord]
    journal_count: int


def get_coil_provenance(db: sqlite3.Connection, coil: CoilDetail) -> CoilProvenance:
    context = get_grading_context(db, coil["id"])
    entries, entry_count = get_coil_journal(db, coil)
    return {
        **coil,
        "setup": context.setup if context else {},
        "setup_changes": context.setup_changes if context else [],
        "journal": entries,
        "journal_count": entry_count,
    }
