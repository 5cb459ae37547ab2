"""The event store: one SQLite database, a JPEG crop for each event, and clean image tiles.

This is the only package that contains SQL. The daemon writes through the single `StoreWriter`
that `writer.open_store` returns. Any process may read through `reader.open_read_only`.
"""
