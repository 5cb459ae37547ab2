"""The `run` and `demo` commands."""

import logging
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from edge.cli.options import (
    ConfigOption,
    DataDirOption,
    ListenOption,
    ModelOption,
    ModeOption,
    RuntimeOption,
    SourceOption,
    load_cli_config,
)
from edge.common.cli import BitDepthOption
from edge.common.logging import RateLimitFilter
from edge.config import Config, get_default_data_dir
from edge.daemon import malloc

_DEMO_CONFIG_PATH = Path(__file__).parent / "demo.toml"
_GIL_SWITCH_INTERVAL_S = 0.001


def run_demo(
    source: SourceOption = None,
    mode: ModeOption = None,
    model: ModelOption = None,
    bit_depth: BitDepthOption = None,
    data_dir: DataDirOption = None,
    listen: ListenOption = None,
) -> None:
    """Inspect a simulated line or a recording, with no camera or config."""
    read_config = partial(
        load_cli_config,
        None if source else _DEMO_CONFIG_PATH,
        source=source,
        mode=mode,
        model=model,
        bit_depth=bit_depth,
        # A separate directory keeps simulated defects out of the line's real records.
        data_dir=data_dir or get_default_data_dir() / "demo",
        listen=listen,
    )
    _start_daemon(read_config, is_demo=True)


def run_inspection(
    config_path: ConfigOption = None,
    source: SourceOption = None,
    mode: ModeOption = None,
    model: ModelOption = None,
    runtime: RuntimeOption = None,
    bit_depth: BitDepthOption = None,
    data_dir: DataDirOption = None,
    listen: ListenOption = None,
) -> None:
    """Inspect live cameras or a recording. Options override the config."""
    read_config = partial(
        load_cli_config,
        config_path,
        source=source,
        mode=mode,
        model=model,
        runtime=runtime,
        bit_depth=bit_depth,
        data_dir=data_dir,
        listen=listen,
    )
    _start_daemon(read_config, is_demo=False)


def _start_daemon(read_config: Callable[[], Config], *, is_demo: bool) -> None:
    malloc.use_single_arena()
    # With the default interval, a core is idle while the thread that feeds it waits for the GIL.
    sys.setswitchinterval(_GIL_SWITCH_INTERVAL_S)
    from edge.daemon.main import run_daemon

    for handler in logging.getLogger().handlers:
        handler.addFilter(RateLimitFilter())
    print(run_daemon(read_config, demo=is_demo).format_summary())
