"""The Unix socket through which the `models` and `record` commands reach a running daemon."""
