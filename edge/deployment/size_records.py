"""The stored form of the pixel sizes at which a site has accepted its models."""

from pydantic import BaseModel, ConfigDict

from edge.strip.position.pixel_size import PixelSize


class SizeRecord(BaseModel):
    """The pixel size at which one camera may run one network, as `pixel-sizes.json` stores it.

    Attributes:
        network: The network's checksum, which learning a surface does not change.
        model_size_mm: The pixel size that the bundle itself records, if any.
        model: The name and digest of the latest bundle that ran with this record.
        accepted_mm: None if the site has accepted no size other than `model_size_mm`.
        pending_mm: The camera's size when it last ran, if that is not the accepted one.
        actor: Who accepted the size, or None if it was recorded when the model first ran.
        time: When the size was accepted.
    """

    model_config = ConfigDict(frozen=True, protected_namespaces=())

    network: str
    model_size_mm: tuple[float, float] | None
    camera: str
    model: str
    accepted_mm: PixelSize | None = None
    pending_mm: PixelSize | None = None
    actor: str | None = None
    time: str | None = None


class SizeRecordFile(BaseModel):
    records: list[SizeRecord]
