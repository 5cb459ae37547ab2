"""The operator console: the web page, the live view, the HTTP API and Prometheus metrics."""
