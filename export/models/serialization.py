"""The file format of a trained model: a directory with float weights and their metadata."""

import os
from dataclasses import dataclass
from pathlib import Path

from pydantic import PositiveFloat, ValidationError
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import nn

from edge.common.directory_update import finish_committed_update, update_files_in_place
from edge.common.errors import UserError, format_validation_error, suggest_choice
from edge.common.format_version import check_format_version
from edge.inference.bundle import BUILTIN_MODEL_NAMES, ModelMetadata, parse_format_version
from export.models.head import DetectionNetwork
from export.models.registry import Architecture, build_network
from export.models.screen import ScreeningNetwork

SHIPPED_WEIGHTS_DIRECTORY = Path(__file__).parents[1] / "weights"
FORMAT_VERSION = 2
METADATA_FILE = "model.json"
WEIGHTS_FILE = "weights.safetensors"
SCREEN_WEIGHTS_FILE = "screen.safetensors"

ActivationRanges = dict[str, tuple[float, float]]
"""The minimum and maximum input of each convolution on real images, by layer name."""


class TrainedModelMetadata(ModelMetadata):
    """The content of `model.json`. The field names are its keys."""

    format_version: int = FORMAT_VERSION
    architecture: Architecture
    zoom: PositiveFloat = 1
    """The factor by which images were scaled for training. Inference must use the same factor."""
    ranges: ActivationRanges


@dataclass(frozen=True)
class TrainedModel:
    """A detection network with its metadata and, optionally, its screening network."""

    metadata: TrainedModelMetadata
    network: DetectionNetwork
    screening_network: ScreeningNetwork | None = None


def find_model_directory(name_or_path: str) -> Path:
    """Resolve a shipped model's name or a path to a directory. `./name` is always a path."""
    if name_or_path in BUILTIN_MODEL_NAMES:
        directory = SHIPPED_WEIGHTS_DIRECTORY / name_or_path
    else:
        directory = Path(os.path.expanduser(name_or_path))
    if directory.name == WEIGHTS_FILE:
        directory = directory.parent
    if not directory.is_dir():
        raise UserError(
            f"model {name_or_path!r} is neither a directory nor a shipped model: "
            f"{suggest_choice(name_or_path, BUILTIN_MODEL_NAMES)}"
        )
    return directory


def load_trained_model(directory: Path) -> TrainedModel:
    """Load a model on the CPU, in evaluation mode.

    Raises:
        UserError: A file is missing or damaged, or has a newer format.
    """
    try:
        finish_committed_update(directory)
        metadata_json = (directory / METADATA_FILE).read_text("utf-8-sig", errors="replace")
        check_format_version(parse_format_version(metadata_json), FORMAT_VERSION, directory)
        metadata = TrainedModelMetadata.model_validate_json(metadata_json)
        state_dict = load_file(directory / WEIGHTS_FILE)
    except (OSError, SafetensorError) as error:
        raise _build_load_error(directory, str(error)) from error
    except ValidationError as error:
        cause = f"{METADATA_FILE}: {format_validation_error(error)}"
        raise _build_load_error(directory, cause) from error
    network = build_network(metadata.architecture, len(metadata.classes))
    try:
        network.load_state_dict(state_dict)
    except RuntimeError as error:
        cause = f"the weights do not match the architecture and classes in {METADATA_FILE}"
        raise _build_load_error(directory, cause) from error
    screening_network = _load_screening_network(directory / SCREEN_WEIGHTS_FILE)
    return TrainedModel(metadata, network.eval(), screening_network)


def save_trained_model(model: TrainedModel, directory: Path) -> None:
    """Write a model into an existing directory. Its files are replaced as one set."""
    screen = model.screening_network
    metadata = model.metadata.model_copy(update={"format_version": FORMAT_VERSION})
    metadata_json = metadata.model_dump_json(indent=2, by_alias=True) + "\n"
    files = {
        WEIGHTS_FILE: _serialize_weights(model.network),
        SCREEN_WEIGHTS_FILE: None if screen is None else _serialize_weights(screen),
        METADATA_FILE: metadata_json.encode(),
    }
    update_files_in_place(directory, files)


def save_screening_network(network: ScreeningNetwork | None, directory: Path) -> None:
    """Write a model's screening network, or delete the existing one if `network` is None."""
    content = None if network is None else _serialize_weights(network)
    update_files_in_place(directory, {SCREEN_WEIGHTS_FILE: content})


def _build_load_error(directory: Path, cause: str) -> UserError:
    return UserError(
        f"{directory} is not a complete trained model ({cause}): "
        f"specify a directory that contains {METADATA_FILE} and {WEIGHTS_FILE}"
    )


def _load_screening_network(path: Path) -> ScreeningNetwork | None:
    if not path.exists():
        return None
    network = ScreeningNetwork()
    try:
        network.load_state_dict(load_file(path))
    except (OSError, SafetensorError, RuntimeError) as error:
        raise UserError(f"{path} is damaged: copy it again, or delete it") from error
    return network.eval()


def _serialize_weights(network: nn.Module) -> bytes:
    """Serialize weights as safetensors in FP16, which does not reduce accuracy."""
    state_dict = {
        name: (tensor.half() if tensor.is_floating_point() else tensor).cpu().contiguous()
        for name, tensor in network.state_dict().items()
    }
    return save(state_dict)
