"""Running the installed commands as a user does."""

import json
import subprocess
import sys
from pathlib import Path

REPOSITORY_ROOT = Path(__file__).parents[2]
BIN_DIRECTORY = Path(sys.executable).parent


def run_command(name, *arguments, prefix=(), bin_dir=BIN_DIRECTORY, **options):
    """Run a command to its end. `options` are passed to `subprocess.run`."""
    command_line = [str(part) for part in (*prefix, bin_dir / name, *arguments)]
    return subprocess.run(command_line, capture_output=True, text=True, **options)


def run_successful_command(name, *arguments, **options):
    result = run_command(name, *arguments, **options)
    assert result.returncode == 0, result.stderr
    return result


def run_failing_command(name, *arguments, **options):
    """Assert that a command fails with exactly one error line, and return that line."""
    result = run_command(name, *arguments, **options)
    assert result.returncode != 0
    [error_line] = result.stderr.splitlines()
    assert error_line.startswith("error: ")
    return error_line


def parse_json_lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def inspect_source(source, data_dir, *options):
    """Run the daemon on a finite source until it ends."""
    location_options = "--data-dir", data_dir, "--listen", "127.0.0.1:0"
    return run_successful_command(
        "edge-inspect", "run", "--source", source, *location_options, *options
    )
