"""Construction of the daemon's components. This is the only module that connects the layers.

A frame flows from a `Camera` through its `CameraPipeline` to the `CoilTracker`, and from there to
the `StoreWriter`. A line signal flows from a transport through the `CommandService` to the
`CoilTracker`; each pipeline takes the new coil from it, and the store grades the coil once all of
them have seen its tail. Transports read the outcome from `Application.get_status`.
"""

import contextlib
import queue
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass

from edge.application.application import Application
from edge.application.commands import CommandService
from edge.capture.camera import Camera
from edge.common.clock import Clock
from edge.config import Config
from edge.console.server import ConsoleServer
from edge.control.server import run_control_server
from edge.daemon.systemd import extend_start_timeout, is_running_under_systemd
from edge.deployment.manager import ModelManager
from edge.deployment.model_set import ModelSet
from edge.deployment.registry import ModelRegistry
from edge.domain.line_signal import Signal
from edge.domain.link_status import LinkStatus
from edge.inspection.camera_pipeline import CameraPipeline, SourceInfo
from edge.line.alarm_policy import AlarmPolicy
from edge.line.alarms import AlarmManager
from edge.line.coil_tracker import CoilTracker
from edge.plant.adapter_group import PlantAdapterGroup
from edge.store.clean_tiles import CleanTile, CleanTileWriter
from edge.store.writer import open_store


@dataclass(frozen=True)
class Core:
    """The components between the cameras and the transports. `pipelines` is in config order."""

    application: Application
    model_manager: ModelManager
    coil_tracker: CoilTracker
    alarms: AlarmManager
    alarm_policy: AlarmPolicy
    pipelines: Sequence[CameraPipeline]


@dataclass(frozen=True)
class Daemon:
    """The core, with the cameras that feed its pipelines and the address of its console."""

    core: Core
    cameras: Sequence[Camera]
    console_url: str


@contextlib.contextmanager
def open_core(
    model_manager: ModelManager,
    sources: Sequence[SourceInfo],
    *,
    read_config: Callable[[], Config],
    submit_clean_tile: Callable[[CleanTile], None],
    get_link_statuses: Callable[[], Sequence[LinkStatus]],
    clock: Clock,
) -> Iterator[Core]:
    """Open the store and connect the components around it, with one pipeline for each source."""
    config = model_manager.config
    store, recovered_state, id_allocator = open_store(
        config.data_dir,
        config.retention,
        is_live=any(source.is_live for source in sources),
        publish=bool(config.mqtt),
    )
    with closing(store):
        alarms = AlarmManager(store.add_journal_entry, clock)
        alarms.attach_store(store, recovered_state.alarm_state)
        alarm_policy = AlarmPolicy(alarms, lambda: model_manager.config)
        store.subscribe_outlook(alarm_policy.check_outlook)
        coil_tracker = CoilTracker(
            lambda: model_manager.config, store, recovered_state, id_allocator, alarm_policy, clock
        )
        pipelines = [
            CameraPipeline(
                camera,
                source,
                model_manager,
                coil_tracker,
                store,
                id_allocator,
                submit_clean_tile,
                clock,
            )
            for camera, source in zip(config.cameras, sources, strict=True)
        ]
        for pipeline in pipelines:
            model_manager.add_warm_up_callback(pipeline.warm_up_detector)
        commands = CommandService(
            read_config=read_config,
            model_manager=model_manager,
            coil_tracker=coil_tracker,
            alarms=alarms,
            pipelines=pipelines,
            store=store,
            clock=clock,
        )
        application = Application(
            commands=commands,
            model_manager=model_manager,
            coil_tracker=coil_tracker,
            alarms=alarms,
            pipelines=pipelines,
            store=store,
            id_allocator=id_allocator,
            get_link_statuses=get_link_statuses,
            clock=clock,
        )
        yield Core(application, model_manager, coil_tracker, alarms, alarm_policy, pipelines)


@contextlib.contextmanager
def open_daemon(
    config: Config,
    read_config: Callable[[], Config],
    load_models: Callable[[Config], ModelSet],
    stop_event: threading.Event,
    *,
    is_demo: bool,
) -> Iterator[Daemon]:
    """Load the models, open the cameras and the store, and start the transports.

    Ports are bound and cameras opened before the store is, so that a start that fails stores
    nothing. On exit everything closes in reverse order.
    """
    with ExitStack() as stack:
        with extend_start_timeout():
            registry = ModelRegistry(config.data_dir)
            model_manager = ModelManager(config, registry, load_models(config))
            console = stack.enter_context(closing(ConsoleServer(config.console)))
            plant_adapters = stack.enter_context(closing(PlantAdapterGroup(config)))
            startup_signals: queue.SimpleQueue[Signal] = queue.SimpleQueue()
            cameras = _open_cameras(config, stop_event, startup_signals.put, stack)
            tile_writer = stack.enter_context(closing(CleanTileWriter(config.data_dir)))
            core = stack.enter_context(
                open_core(
                    model_manager,
                    [_describe_source(camera, is_demo=is_demo) for camera in cameras],
                    read_config=read_config,
                    submit_clean_tile=tile_writer.submit_tile,
                    get_link_statuses=plant_adapters.get_link_statuses,
                    clock=time.monotonic,
                )
            )

        # The plant receives the last verdict from the store, so its links close first.
        stack.callback(plant_adapters.close)
        # A simulator or a recording carries its own line signals.
        apply_signal = core.application.commands.apply_plant_signal
        for camera in cameras:
            camera.on_signal = apply_signal
        while not startup_signals.empty():
            apply_signal(startup_signals.get())

        stack.callback(model_manager.close)
        stack.enter_context(run_control_server(core.application))
        console.start(core.application)
        plant_adapters.start(core.application)
        yield Daemon(core, cameras, console.url)


def _open_cameras(
    config: Config,
    stop_event: threading.Event,
    on_signal: Callable[[Signal], object],
    stack: ExitStack,
) -> list[Camera]:
    # A service waits for a camera that is still booting, and one camera never delays another.
    should_retry = len(config.cameras) > 1 or is_running_under_systemd()
    with ThreadPoolExecutor(len(config.cameras)) as executor:
        futures = [
            executor.submit(
                Camera, camera, stop_event, on_signal, retry_initial_connection=should_retry
            )
            for camera in config.cameras
        ]
    for future in futures:
        if not future.exception():
            stack.callback(future.result().close)
    return [future.result() for future in futures]


def _describe_source(camera: Camera, *, is_demo: bool) -> SourceInfo:
    return SourceInfo(
        name=str(camera.source),
        mode=camera.mode,
        is_live=camera.is_live,
        is_paced=camera.is_live or is_demo,
        may_stall=not camera.is_live and camera.source.kind != "gst",
    )
