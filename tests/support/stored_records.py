"""Reading a data directory back, as dictionaries with the published keys."""

from edge.store.reader import RecordFilter, read_coils, read_events, read_gaps


def read_stored_events(data_dir):
    return list(read_events(data_dir, RecordFilter()))


def read_stored_gaps(data_dir):
    return list(read_gaps(data_dir, RecordFilter()))


def read_stored_coils(data_dir):
    return list(read_coils(data_dir, RecordFilter()))


def get_event_keys(events):
    return sorted((event["box_px"], event["class"], event["score"]) for event in events)
