"""A loopback-only network namespace, from which no other host is reachable."""

import subprocess

import pytest


def get_isolated_network_prefix():
    """Return the command prefix for such a namespace, or skip the test if none is allowed."""
    prefix = (
        "unshare",
        "-rn",
        "sh",
        "-c",
        'PATH=$PATH:/usr/sbin ip link set lo up && exec "$@"',
        "-",
    )
    if subprocess.run([*prefix, "true"], capture_output=True).returncode:
        pytest.skip("needs a network namespace, and `unshare -rn` is refused here")
    return prefix
