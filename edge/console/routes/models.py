"""Routes that list and activate models, and that fit the anomaly model to the passing strip."""

import asyncio
import io
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import Field

from edge.application.application import Application
from edge.application.learning_job import LearningJob
from edge.console.auth import require_right
from edge.console.dependencies import RequestModel, require_found
from edge.console.schemas.models import (
    ActivationResponse,
    InstalledModel,
    LearningResponse,
    ModelListResponse,
    ThresholdProposalSummary,
)
from edge.domain.line_signal import PrintableName
from edge.learning.montage import render_montage

ActorWithManageRight = Annotated[str, require_right("manage")]


class ProductRequest(RequestModel):
    """The product whose model to change."""

    product: PrintableName | None = Field(
        None, description="Default: every product that has no model of its own."
    )


class ActivationRequest(ProductRequest):
    """The model to activate."""

    name: str = Field(description="A name from /api/models.")
    relearn: bool = Field(False, description="Fit the anomaly model again to the clean sample.")


class LearningRequest(RequestModel):
    """The settings of a learning job."""

    duration_s: float = Field(
        default=20, gt=0, le=600, alias="seconds", description="The maximum time to acquire images."
    )


class ConfirmationRequest(RequestModel):
    """The threshold proposals to accept."""

    clean_classes: list[str] = Field(
        alias="clean", description="The classes whose crops show only defect-free steel."
    )


def create_router(application: Application) -> APIRouter:
    router = APIRouter(prefix="/api", tags=["Teaching"])
    commands = application.commands

    @router.get("/models", operation_id="list_models_api_models_get")
    def list_models() -> ModelListResponse:
        """List the installed models, and the products for which each is active."""
        return ModelListResponse(
            models=[
                InstalledModel.model_validate(listing.to_dict())
                for listing in application.list_models()
            ],
            is_pinned=application.config.model.pinned,
            product=application.get_status().coil.product,
        )

    @router.post("/models/activate", operation_id="activate_api_models_activate_post")
    def activate_model(actor: ActorWithManageRight, body: ActivationRequest) -> ActivationResponse:
        """Activate an installed model. On 409, the previous model remains active."""
        messages = commands.activate_model(actor, body.name, body.product, relearn=body.relearn)
        return ActivationResponse(messages=messages)

    @router.post("/models/rollback", operation_id="roll_back_api_models_rollback_post")
    def roll_back_model(
        actor: ActorWithManageRight, body: ProductRequest | None = None
    ) -> ActivationResponse:
        """Undo the latest activation."""
        messages = commands.roll_back_model(actor, body.product if body else None)
        return ActivationResponse(messages=messages)

    @router.post(
        "/learn",
        status_code=202,
        operation_id="start_lesson_api_learn_post",
        response_model_exclude_unset=True,
    )
    async def start_learning(
        actor: ActorWithManageRight, body: LearningRequest | None = None
    ) -> LearningResponse:
        """Fit an anomaly model to the passing strip, and install it without activating it."""
        duration_s = (body or LearningRequest()).duration_s
        return _build_learning_response(commands.start_learning(actor, duration_s))

    @router.get(
        "/learn", operation_id="read_lesson_api_learn_get", response_model_exclude_unset=True
    )
    async def get_learning_job() -> LearningResponse | None:
        """Return the progress and the result of the latest learning job."""
        job = commands.learning_job
        return _build_learning_response(job) if job else None

    @router.get(
        "/learn/crops", response_class=Response, operation_id="read_crops_api_learn_crops_get"
    )
    def get_proposal_crops(class_name: Annotated[str, Query(alias="name")]) -> Response:
        """Return a PNG montage of the detections that a threshold proposal would suppress."""
        job = commands.learning_job
        proposals = job.learned.suspects if job and job.learned else {}
        proposal = require_found(proposals.get(class_name), "threshold proposal for that class")
        png = io.BytesIO()
        render_montage(proposal.crops).save(png, "png")
        return Response(png.getvalue(), media_type="image/png")

    @router.post(
        "/learn/confirm",
        operation_id="confirm_api_learn_confirm_post",
        response_model_exclude_unset=True,
    )
    async def confirm_clean_classes(
        actor: ActorWithManageRight, body: ConfirmationRequest
    ) -> LearningResponse:
        """Install the learned bundle again, with the thresholds of these classes raised."""
        job = require_found(commands.learning_job, "learning job to confirm")
        await asyncio.to_thread(job.confirm_clean_classes, actor, body.clean_classes)
        return _build_learning_response(job)

    return router


def _build_learning_response(job: LearningJob) -> LearningResponse:
    response = LearningResponse(
        state=job.state,
        product=job.product,
        acquired_fraction=job.acquired_fraction if job.state == "watching" else 1,
        failure=job.failure,
        bundle_name=job.bundle_name,
    )
    if learned := job.learned:
        response.strip_mpx = learned.strip_pixel_count / 1e6
        response.event_counts = learned.events
        response.proposals = [
            ThresholdProposalSummary(
                class_name=class_name,
                box_count=proposal.box_count,
                current_threshold=proposal.current_threshold,
                proposed_threshold=proposal.proposed_threshold,
                is_confirmed_clean=class_name in job.clean_classes,
            )
            for class_name, proposal in learned.suspects.items()
        ]
    return response
