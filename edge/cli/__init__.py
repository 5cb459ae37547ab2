"""The commands of `edge-inspect`.

Each command imports its heavy dependencies when it runs, so that a query does not load GStreamer or
an inference runtime.
"""
