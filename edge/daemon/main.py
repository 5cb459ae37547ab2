"""Running the daemon: one thread for each camera pipeline, under a supervisor."""

import contextlib
import logging
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from edge.application.application import Application
from edge.capture.playback import read_at_playback_speed
from edge.common.errors import UserError
from edge.common.synchronization import WakeupEvent
from edge.config import Config
from edge.daemon.malloc import release_free_memory
from edge.daemon.process_signals import handle_process_signals
from edge.daemon.systemd import run_watchdog
from edge.daemon.wiring import Core, Daemon, open_daemon
from edge.deployment.model_set import ModelSet, load_model_set

log = logging.getLogger(__name__)

_SUPERVISION_INTERVAL_S = 0.1
_MEMORY_RELEASE_INTERVAL_S = 10


def run_daemon(
    read_config: Callable[[], Config],
    load_models: Callable[[Config], ModelSet] = load_model_set,
    *,
    demo: bool = False,
) -> Application:
    """Inspect until all sources end or a process signal requests a stop.

    Args:
        read_config: Called at the start and for each reload.
        demo: Play recordings at their own speed, and keep the console open after they end.

    Returns:
        The stopped application, whose status holds the totals of the run.

    Raises:
        UserError: The daemon could not start, or a source or the store failed.
    """
    config = read_config()
    with (
        handle_process_signals() as (stop_event, reload_event),
        open_daemon(config, read_config, load_models, stop_event, is_demo=demo) as daemon,
    ):
        core = daemon.core
        _log_start(daemon)
        core.coil_tracker.wait_for_resume_position()
        with run_watchdog(lambda: _get_heartbeat_time(core), lambda: _format_status(core)):
            _supervise_pipelines(daemon, stop_event, reload_event, is_demo=demo)
            if demo and not stop_event.is_set():
                log.info("the recording has ended; the console stays open until Ctrl-C")
                while not stop_event.is_set():
                    time.sleep(_SUPERVISION_INTERVAL_S)
            # An exception skips this, so the coil stays open and the next run records its gap.
            core.coil_tracker.close_unnamed_coils()
    for pipeline in core.pipelines:
        if pipeline.status.failure:
            raise UserError(pipeline.status.failure)
    return core.application


def _log_start(daemon: Daemon) -> None:
    application = daemon.core.application
    status = application.get_status()
    for camera in status.cameras:
        log.info(
            "inspecting %s in %s mode, with %s on %s",
            camera.source_name,
            camera.mode,
            status.model.name,
            status.model.runtime_name,
        )
    log.info("coil %s is stored in %s", status.coil.name, application.config.data_dir)
    log.info("open %s", daemon.console_url)


def _supervise_pipelines(
    daemon: Daemon, stop_event: threading.Event, reload_event: threading.Event, *, is_demo: bool
) -> None:
    """Run all pipelines to their end. If one raises, all stop, and systemd restarts the daemon."""
    core = daemon.core
    pipeline_ended = WakeupEvent()
    last_release_time = time.monotonic()
    with (
        ThreadPoolExecutor(len(core.pipelines), "recorder") as pipeline_executor,
        ThreadPoolExecutor(1, "reload") as reload_executor,
    ):
        reload_executor.submit(_synchronize_with_registry, core)
        futures = []
        try:
            for camera, pipeline in zip(daemon.cameras, core.pipelines, strict=True):
                is_paced = is_demo and not camera.is_live
                items = (
                    read_at_playback_speed(camera, stop_event) if is_paced else camera.read_items()
                )
                futures.append(pipeline_executor.submit(pipeline.inspect_stream, items, stop_event))
                futures[-1].add_done_callback(lambda _: pipeline_ended.set())
            while futures:
                pipeline_ended.wait(_SUPERVISION_INTERVAL_S)
                for future in [future for future in futures if future.done()]:
                    futures.remove(future)
                    future.result()
                core.alarm_policy.check_health(core.application.get_status().health)
                if time.monotonic() - last_release_time > _MEMORY_RELEASE_INTERVAL_S:
                    release_free_memory()
                    last_release_time = time.monotonic()
                if reload_event.is_set():
                    reload_event.clear()
                    reload_executor.submit(_reload_config, core, "SIGHUP")
        except BaseException:
            stop_event.set()
            raise


def _synchronize_with_registry(core: Core) -> None:
    """Publish this run's settings, and adopt an activation made while the models were loading."""
    core.model_manager.save_last_run_config()
    with contextlib.suppress(UserError):
        if core.model_manager.has_pending_activation():
            _reload_config(core, "startup")


def _reload_config(core: Core, actor: str) -> None:
    try:
        core.application.commands.reload_config(actor)
    except UserError as error:
        log.error("%s", error)
    except Exception:
        log.exception("the reload failed, and the old settings still run")


def _get_heartbeat_time(core: Core) -> float:
    """Return the time of the oldest heartbeat among the store and the running pipelines."""
    pipeline_times = [
        math.inf if pipeline.status.finish_time else pipeline.status.last_heartbeat_time
        for pipeline in core.pipelines
    ]
    return min(core.application.store.last_heartbeat_time, *pipeline_times)


def _format_status(core: Core) -> str:
    status = core.application.get_status()
    state, reason = status.health
    return "; ".join([f"{state}: {reason}" if reason else state, *status.problems])
