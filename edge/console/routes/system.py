"""Routes that report on the appliance itself: Prometheus metrics and diagnostics."""

from importlib.metadata import version

from fastapi import APIRouter, Response

from edge.application.application import Application
from edge.application.status import CameraSnapshot
from edge.console.dependencies import read_store
from edge.console.load_monitor import LoadMonitor, get_image_width_px
from edge.console.prometheus import render_metrics
from edge.console.schemas.status import CameraSummary
from edge.console.schemas.system import (
    ActiveModelDetail,
    CameraDetail,
    LinkSummary,
    LoadSummary,
    SystemResponse,
)
from edge.detection.recall_formatting import format_evidence_summary
from edge.store.disk_usage import get_disk_usage


def create_router(application: Application) -> APIRouter:
    router = APIRouter(tags=["System"])
    load_monitor = LoadMonitor()
    package_version = version("edge-inspect")

    @router.get("/metrics", response_class=Response, operation_id="read_metrics_metrics_get")
    def get_metrics() -> Response:
        """Return metrics in the Prometheus text format."""
        content, content_type = render_metrics(application)
        return Response(content, headers={"Content-Type": content_type})

    @router.get("/api/system", operation_id="read_system_api_system_get")
    async def get_system_report() -> SystemResponse:
        """Report on the cameras, image quality, load, model, disk and plant links."""
        config, status = application.config, application.get_status()
        load = load_monitor.estimate_load(status, application.get_inference_load())
        disk_usage = await read_store(
            application, lambda db: get_disk_usage(db, config.data_dir, config.retention)
        )
        approval, approval_faults = application.get_model_approval()
        return SystemResponse(
            version=package_version,
            uptime_s=status.uptime_s,
            problems=list(status.problems),
            cameras=[_build_camera_detail(camera) for camera in status.cameras],
            load=LoadSummary(rate_mpx_s=load.input_rate_mpx_s, capacity_mpx_s=load.capacity_mpx_s),
            model=ActiveModelDetail(
                name=status.model.name,
                digest=status.model.digest,
                runtime=status.model.runtime_name,
                is_taught=status.model.is_taught,
                is_accepted=config.model.accepted,
                evidence=format_evidence_summary(approval.recall),
                may_pass=not approval_faults,
                approval_faults=approval_faults,
                thresholds=dict(status.model.thresholds),
            ),
            disk=disk_usage,
            links=[
                LinkSummary(name=link.name, is_connected=link.is_connected, detail=link.detail)
                for link in status.links
            ],
        )

    return router


def _build_camera_detail(camera: CameraSnapshot) -> CameraDetail:
    row_count = camera.inspected_row_count + camera.gap_row_count
    return CameraDetail(
        **dict(CameraSummary.from_snapshot(camera)),
        source=camera.source_name,
        mode=camera.mode,
        width_px=get_image_width_px(camera) or None,
        brightness=camera.brightness,
        min_brightness=camera.settings.min_brightness,
        focus=camera.focus,
        min_focus=camera.settings.min_focus,
        inspected_fraction=camera.inspected_row_count / row_count if row_count else None,
        gap_counts=dict(camera.gap_counts),
    )
