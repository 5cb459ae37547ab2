"""The `edge-train fit` command."""

import math
import shlex
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from edge.common.cli import BitDepthOption
from edge.common.errors import UserError, suggest_choice
from export.cli.optional_dependencies import require_extra
from export.cli.options import (
    CleanImagesOption,
    DatasetArgument,
    DeviceOption,
    PixelSizeOption,
    load_dataset_with_warnings,
    print_dataset_summary,
    print_sentences,
    select_device,
)
from export.training.recipe import RECIPES


def _create_fraction_option(flag: str, help_text: str) -> Any:
    return Option(flag, metavar="S", min=0, max=0.9, help=help_text)


def fit_model(
    path: DatasetArgument,
    output_directory: Annotated[
        Path, Option("--out", metavar="DIR", help="The directory to write to, or to resume from.")
    ],
    architecture_name: Annotated[
        str | None,
        Option(
            "--model",
            metavar="NAME",
            help="The architecture. Default: that of --from, or else strip-net.",
        ),
    ] = None,
    switches: Annotated[
        list[str] | None,
        Option("--set", metavar="SWITCH=VALUE", help="Modify the architecture; repeatable."),
    ] = None,
    source_model: Annotated[
        str | None, Option("--from", metavar="M", help="A trained model to fine-tune.")
    ] = None,
    keep_classes: Annotated[
        bool | None,
        Option(
            "--keep-classes/--drop-classes",
            help="Keep or drop the classes of --from that the data set lacks.",
        ),
    ] = None,
    teachers: Annotated[
        list[str] | None,
        Option("--teacher", metavar="M", help="A trained model to distill; repeatable."),
    ] = None,
    clean_directories: CleanImagesOption = None,
    clean_fraction: Annotated[
        float | None,
        _create_fraction_option("--clean-share", "The fraction of mosaic tiles from --clean."),
    ] = None,
    blend_fraction: Annotated[
        float | None,
        _create_fraction_option(
            "--blend-share", "The fraction of clean tiles into which a defect is blended."
        ),
    ] = None,
    minutes: Annotated[float | None, Option(metavar="N", help="The time limit.")] = None,
    epochs: Annotated[
        int | None,
        Option(metavar="N", min=1, help="The epoch limit. Training stops at the first limit."),
    ] = None,
    recipe_name: Annotated[
        str,
        Option(
            "--recipe",
            metavar="|".join(RECIPES),
            help="The hyperparameters: this project's, or those of a paper.",
        ),
    ] = "native",
    batch_size: Annotated[
        int | None, Option("--batch", metavar="N", min=2, help="The number of crops per step.")
    ] = None,
    learning_rate: Annotated[
        float | None, Option(metavar="R", min=1e-9, max=1, help="The peak learning rate.")
    ] = None,
    repeats: Annotated[
        int | None,
        Option(
            metavar="N",
            min=1,
            max=4,
            help="Use each batch in N flips, and run the teacher on it only once.",
        ),
    ] = None,
    freeze: Annotated[
        bool | None, Option(help="Freeze the layers of --from up to stride 8.")
    ] = None,
    seed: Annotated[int, Option(metavar="N", min=0, max=2**32, help="The random seed.")] = 0,
    device: DeviceOption = None,
    pixel_size: PixelSizeOption = None,
    bit_depth: BitDepthOption = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the run in DIR.")] = False,
) -> None:
    """Train a network. After an interruption, repeat the same command to resume."""
    if recipe_name not in RECIPES:
        raise UserError(
            f"there is no recipe {recipe_name!r}: {suggest_choice(recipe_name, RECIPES)}"
        )
    if minutes is not None and not 0 < minutes < math.inf:
        raise UserError(f"--minutes must be finite and greater than 0, not {minutes:g}")
    if freeze and not source_model:
        raise UserError("--freeze needs trained weights: specify them with --from")
    dataset = load_dataset_with_warnings(path, bit_depth, pixel_size=pixel_size)
    print_dataset_summary(dataset)
    with require_extra("train"):
        from edge.detection.recall import assess_model
        from edge.detection.recall_formatting import TRAINING_REMEDY, format_measurement
        from export.data.clean_images import load_clean_images
        from export.evaluation.formatting import format_report
        from export.models.serialization import (
            SCREEN_WEIGHTS_FILE,
            find_model_directory,
            load_trained_model,
        )
        from export.training.class_selection import (
            count_training_boxes,
            describe_screen_data_shortage,
            log_class_selection,
            select_classes,
        )
        from export.training.pipeline import train_model
        from export.training.run_config import (
            RunConfig,
            adapt_recipe,
            compute_screen_time_fraction,
            select_architecture,
        )

    base_recipe = RECIPES[recipe_name]
    source = None
    if source_model:
        source = load_trained_model(find_model_directory(source_model)).metadata
    architecture_name, architecture = select_architecture(architecture_name, switches or (), source)
    source_classes = []
    # Classes learned at one image scale cannot be retained at another.
    if source and source.zoom == 1 and not base_recipe.resize_to_crop:
        source_classes = source.classes
    box_counts = count_training_boxes(dataset)
    classes = select_classes(box_counts, source_classes, keep_classes)
    log_class_selection(classes)
    recipe_overrides = {
        "batch_size": batch_size,
        "learning_rate": learning_rate,
        "repeats": repeats,
        "freeze": freeze,
        "clean_fraction": clean_fraction,
        "blend_fraction": blend_fraction,
    }
    recipe = adapt_recipe(base_recipe, recipe_overrides, classes, source)
    if epochs is None and minutes is None:
        epochs = recipe.epochs
    config = RunConfig(
        dataset_path=str(dataset.root.resolve()),
        image_count=len(dataset.get_split("train")),
        classes=classes.names,
        replayed_classes=classes.replayed,
        architecture_name=architecture_name,
        architecture=architecture,
        source_model=source_model,
        teachers=teachers or [],
        clean_directories=[str(directory.resolve()) for directory in clean_directories or ()],
        recipe=recipe,
        epochs=epochs,
        minutes=minutes,
        seed=seed,
        screen_time_fraction=compute_screen_time_fraction(box_counts, classes, recipe, minutes),
    )
    clean_samples = load_clean_images(clean_directories or (), bit_depth)
    report = train_model(
        config, dataset, clean_samples, output_directory, select_device(device), overwrite
    )
    print(f"\n{format_report(report)}")
    if recipe.resize_to_crop:
        return  # A model that was trained on scaled images cannot be exported.
    if not (output_directory / SCREEN_WEIGHTS_FILE).exists():
        reason = describe_screen_data_shortage(box_counts, classes.names)
        reason = reason or "the run was too short: add one with edge-train screen"
        print(f"\nThe model has no screening network for faster CPU inference, because {reason}.")
    assessment = assess_model(load_trained_model(output_directory).metadata)
    print()
    print_sentences(format_measurement(assessment))
    if assessment.has_failed:
        print(f"\nThe model misses too many defects to pass coils: {TRAINING_REMEDY}.")
        return
    if not assessment.is_sufficient:
        print("The val split is too small to be evidence: label more images of this line.")
    print(f"\nNext: {_format_export_command(output_directory, path, bit_depth)}")


def _format_export_command(model_directory: Path, dataset_path: Path, bit_depth: int | None) -> str:
    command = ["edge-export", "--target", "x86-cpu"]
    command += ["--model", str(model_directory), "--data", str(dataset_path)]
    if bit_depth:
        command += ["--bit-depth", str(bit_depth)]
    return shlex.join(command)
