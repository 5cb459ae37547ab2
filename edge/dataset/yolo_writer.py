"""Writing of the images, labels and metadata files of a YOLO dataset."""

import json
from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from edge.common.geometry import translate_box
from edge.common.resampling import resample_image
from edge.dataset.annotations import TrainingExample
from edge.strip.position.pixel_size import find_prevalent_size

SPLIT_NAMES = "train", "val"


def write_yolo_dataset(
    directory: Path,
    examples: Sequence[TrainingExample],
    example_splits: Sequence[str],
    extra_class_names: Sequence[str],
) -> None:
    """Write a dataset, with a `sources.jsonl` that records where each image came from.

    If every example has a pixel size, all are resampled to the most frequent one, which
    `data.yaml` then records.

    Args:
        directory: The dataset's root, which is created.
        examples: The images and their labels.
        example_splits: One of `SPLIT_NAMES` for each example.
        extra_class_names: Classes to list even if no example has them.
    """
    labeled_class_names = {label.class_name for example in examples for label in example.labels}
    class_names = sorted(labeled_class_names.union(extra_class_names))
    for split_name in SPLIT_NAMES:
        (directory / "images" / split_name).mkdir(parents=True)
        (directory / "labels" / split_name).mkdir(parents=True)
    pixel_size_mm = find_prevalent_size([example.pixel_size_mm for example in examples])
    source_lines = []
    for example, split_name in zip(examples, example_splits, strict=True):
        image_path = f"images/{split_name}/{example.name}.png"
        pixels = resample_image(example.pixels, example.pixel_size_mm, pixel_size_mm)
        Image.fromarray(pixels).save(directory / image_path, compress_level=1)
        label_path = directory / "labels" / split_name / f"{example.name}.txt"
        _write_lines(label_path, _format_labels(example, class_names))
        source = {
            "image": image_path,
            "coil": example.coil_name,
            "camera": example.camera,
            "box_px": example.region_px,
        }
        source_lines.append(json.dumps(source))
    _write_lines(directory / "data.yaml", _format_data_yaml(class_names, pixel_size_mm))
    _write_lines(directory / "classes.txt", class_names)
    _write_lines(directory / "sources.jsonl", source_lines)


def _format_labels(example: TrainingExample, class_names: list[str]) -> list[str]:
    """Format each label as class index, center and size, in fractions of the image size."""
    region_x0, region_y0, region_x1, region_y1 = example.region_px
    width, height = region_x1 - region_x0, region_y1 - region_y0
    lines = []
    for label in example.labels:
        x0, y0, x1, y1 = translate_box(label.box_px, -region_x0, -region_y0)
        center = f"{(x0 + x1) / 2 / width:.6f} {(y0 + y1) / 2 / height:.6f}"
        size = f"{(x1 - x0) / width:.6f} {(y1 - y0) / height:.6f}"
        lines.append(f"{class_names.index(label.class_name)} {center} {size}")
    return lines


def _format_data_yaml(
    class_names: list[str], pixel_size_mm: tuple[float, float] | None
) -> list[str]:
    split_lines = [f"{split_name}: images/{split_name}" for split_name in SPLIT_NAMES]
    # A JSON string is valid YAML, and keeps a class name such as `no` or `a: b` a string.
    name_lines = [
        f"  {index}: {json.dumps(name, ensure_ascii=False)}"
        for index, name in enumerate(class_names)
    ]
    size_lines = [f"pixel_size_mm: {json.dumps(pixel_size_mm)}"] if pixel_size_mm else []
    return [*split_lines, *size_lines, f"nc: {len(class_names)}", "names:", *name_lines]


def _write_lines(path: Path, lines: Sequence[str]) -> None:
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8")
