"""The `edge-train screen` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

from edge.common.cli import BitDepthOption
from edge.common.errors import UserError
from export.cli.optional_dependencies import require_extra
from export.cli.options import (
    CleanImagesOption,
    DatasetArgument,
    DeviceOption,
    load_dataset_with_warnings,
    select_device,
)


def train_screen(
    path: DatasetArgument,
    model_directory: Annotated[
        Path, Option("--model", metavar="DIR", help="An output directory of fit.")
    ],
    clean_directories: CleanImagesOption = None,
    minutes: Annotated[float, Option(metavar="N", min=0.5, max=600, help="The training time.")] = 5,
    device: DeviceOption = None,
    bit_depth: BitDepthOption = None,
) -> None:
    """Train a model's screening network, which speeds up CPU inference, or continue training it."""
    with require_extra("train"):
        from export.data.clean_images import load_clean_images
        from export.models.serialization import load_trained_model, save_screening_network
        from export.training.class_selection import (
            count_training_boxes,
            describe_screen_data_shortage,
        )
        from export.training.screen_trainer import train_screening_network

    model = load_trained_model(model_directory)
    dataset = load_dataset_with_warnings(path, bit_depth)
    if model.metadata.zoom != 1:
        raise UserError(
            f"{model_directory} was trained on images scaled by {model.metadata.zoom:.1f}, so it "
            "cannot be exported: train it with --recipe native"
        )
    box_counts = count_training_boxes(dataset)
    if shortage := describe_screen_data_shortage(box_counts, model.metadata.classes):
        raise UserError(f"a screening network could hide defects, because {shortage}")
    screening_network = train_screening_network(
        model.network,
        model.screening_network,
        dataset.get_split("train"),
        load_clean_images(clean_directories or (), bit_depth),
        duration_s=60 * minutes,
        device=select_device(device),
    )
    save_screening_network(screening_network, model_directory)
    print(f"Saved the screening network in {model_directory}. Export the model again to use it.")
