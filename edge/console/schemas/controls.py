"""The response model of /api/line."""

from pydantic import BaseModel, Field

from edge.domain.coil import CoilKind


class CurrentCoilResponse(BaseModel):
    """The current coil, after the signal has been applied."""

    coil_name: str = Field(serialization_alias="coil")
    coil_id: int
    coil_kind: CoilKind
