"""The daemon process: construction, supervision and the systemd protocol."""
