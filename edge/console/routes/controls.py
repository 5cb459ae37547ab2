"""Routes that control the running daemon: alarms, line signals and reloading."""

import asyncio
from typing import Annotated

from fastapi import APIRouter
from pydantic import Field

from edge.application.application import Application
from edge.console.auth import require_right
from edge.console.dependencies import RequestModel
from edge.console.schemas.controls import CurrentCoilResponse
from edge.domain.line_signal import Signal
from edge.store.search import RecordId

MAX_SHELVE_MINUTES = 24 * 60


class AcknowledgeRequest(RequestModel):
    """Limits an acknowledgment to the alarms that the operator has seen."""

    last_alarm_number: RecordId | None = Field(
        None, alias="up_to", description="The number of the last alarm to acknowledge."
    )


class ShelveRequest(RequestModel):
    """The class whose alarms to shelve, and the duration."""

    class_name: str = Field(alias="class")
    minutes: float = Field(ge=0, le=MAX_SHELVE_MINUTES, description="0 unshelves the class.")


def create_router(application: Application) -> APIRouter:
    router = APIRouter(prefix="/api", tags=["Controls"])
    commands = application.commands

    @router.post(
        "/alarms/acknowledge",
        status_code=204,
        operation_id="acknowledge_api_alarms_acknowledge_post",
    )
    async def acknowledge_alarms(
        actor: Annotated[str, require_right("acknowledge")], body: AcknowledgeRequest | None = None
    ) -> None:
        """Clear the active alarms."""
        commands.acknowledge_alarms(actor, body.last_alarm_number if body else None)

    @router.post("/alarms/shelve", status_code=204, operation_id="shelve_api_alarms_shelve_post")
    async def shelve_class(
        actor: Annotated[str, require_right("acknowledge")], body: ShelveRequest
    ) -> None:
        """Suppress a class's alarms for a time. Its defects are still stored and graded."""
        commands.shelve_class(actor, body.class_name, body.minutes)

    @router.post("/line", operation_id="signal_api_line_post")
    async def apply_line_signal(
        actor: Annotated[str, require_right("signal")], signal: Signal
    ) -> CurrentCoilResponse:
        """Begin or end a coil, or report the line's length counter, speed or state."""
        coil = await asyncio.to_thread(commands.apply_operator_signal, actor, signal)
        return CurrentCoilResponse(coil_name=coil.name, coil_id=coil.id, coil_kind=coil.kind)

    @router.post("/reload", status_code=204, operation_id="reload_api_reload_post")
    async def reload_config(actor: Annotated[str, require_right("manage")]) -> None:
        """Reload the config file and the models. On 409, the previous ones remain active."""
        await asyncio.to_thread(commands.reload_config, actor)

    return router
