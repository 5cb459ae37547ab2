"""Reads YOLO annotations: a text file for each image, and `data.yaml` or `classes.txt`."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

import yaml

from edge.common.errors import UserError
from export.data.annotations import NORMALIZED_SIZE, AnnotatedImage, BoxLabel, ParsedAnnotations
from export.data.dataset import parse_pixel_size
from export.data.file_discovery import (
    DatasetFiles,
    is_image,
    parse_split_name,
    read_utf8_text,
    walk_files,
)

_BOX_LINE_PATTERN = re.compile(r"\s*\d\S*([ \t]+[-\d.]\S*){4}")
_CLASS_LIST_FILENAMES = ("classes.txt", "obj.names")

_LabelKey = tuple[Path, str]
"""The directory and the stem of a label file."""


def read_yolo(files: DatasetFiles) -> ParsedAnnotations | None:
    """Read a data set as YOLO. Return None if it has no class names or no label files."""
    split_by_image: dict[Path, str | None] = {}
    pixel_size_mm = None
    if yaml_file := _find_data_yaml(files):
        yaml_path, settings = yaml_file
        classes = _parse_class_names(yaml_path, settings["names"])
        split_by_image = dict(_list_yaml_images(yaml_path, settings))
        if value := settings.get("pixel_size_mm"):
            pixel_size_mm = parse_pixel_size(value, f"pixel_size_mm in {yaml_path}")
    elif (listed_classes := _read_class_lists(files)) is not None:
        classes = listed_classes
    else:
        return None
    if not split_by_image:
        split_by_image = {path: files.infer_split(path) for path in files.image_paths}

    label_paths = _index_label_files(split_by_image)
    annotations = ParsedAnnotations("YOLO", classes, pixel_size_mm=pixel_size_mm)
    for image_path, split in split_by_image.items():
        matches = (label_paths[key] for key in _get_label_keys(image_path) if key in label_paths)
        if label_path := next(matches, None):
            boxes = read_yolo_boxes(label_path, classes)
            labels = [BoxLabel(classes[class_id], xyxy) for class_id, xyxy in boxes]
        else:
            labels = []
            annotations.problems.append(f"{image_path} has no label file; treated as clean")
        annotations.images.append(
            AnnotatedImage(image_path, labels, label_path or image_path, split, NORMALIZED_SIZE)
        )
    if all(image.label_path == image.image_path for image in annotations.images):
        return None  # The class list may belong to labels in another format.
    _reject_orphan_labels(files, split_by_image, label_paths.values())
    return annotations


def read_yolo_boxes(
    path: Path, classes: Sequence[str] | None = None
) -> Iterator[tuple[int, tuple[float, float, float, float]]]:
    """Read one label file. A polygon is converted to its bounding box.

    Args:
        path: The label file.
        classes: The valid classes. If None, class ids are not checked and are all returned as 0.

    Yields:
        The class id and (x0, y0, x1, y1), as fractions of the image's width and height.
    """
    for line_number, line in enumerate(read_utf8_text(path).splitlines(), start=1):
        if not line.strip():
            continue
        location = f"{path}, line {line_number}"
        try:
            class_id, *values = map(float, line.split())
        except ValueError:
            class_id, values = 0, []
        if len(values) in (4, 5):  # Labels proposed by a model have a score as their fifth value.
            x, y, width, height = values[:4]
            xyxy = x - width / 2, y - height / 2, x + width / 2, y + height / 2
        elif len(values) >= 6 and len(values) % 2 == 0:
            x_values, y_values = values[::2], values[1::2]
            xyxy = min(x_values), min(y_values), max(x_values), max(y_values)
        else:
            raise UserError(f"{location}: expected `class x y width height`, with decimal points")
        if max(values[:4]) > 2:
            raise UserError(
                f"{location}: coordinates must be fractions of the image size, from 0 to 1, "
                f"not {max(values[:4]):g}"
            )
        if classes is not None and class_id not in range(len(classes)):
            raise UserError(
                f"{location}: there is no class {class_id:g}; "
                f"class ids range from 0 to {len(classes) - 1}"
            )
        yield int(class_id) if classes else 0, xyxy


def _read_class_lists(files: DatasetFiles) -> list[str] | None:
    """Read the class names from all class list files, which must agree."""
    classes_by_path = {
        path: [line.strip() for line in read_utf8_text(path).strip().splitlines()]
        for path in files.find_by_suffix(".txt", ".names")
        if path.name.lower() in _CLASS_LIST_FILENAMES
    }
    if not classes_by_path:
        return None
    (first_path, classes), *other_lists = classes_by_path.items()
    for path, other_classes in other_lists:
        if other_classes != classes:
            raise UserError(
                f"{first_path} and {path} number the classes differently: make them identical"
            )
    return classes


def _list_label_directories(image_directory: Path) -> list[Path]:
    """List the directories that may hold labels for a directory's images, in order of priority."""
    parts = image_directory.parts
    directories = []
    if indices := [index for index, part in enumerate(parts) if part.lower() == "images"]:
        before, after = parts[: indices[-1]], parts[indices[-1] + 1 :]
        directories = [Path(*before, name, *after) for name in ("labels", "Labels", "LABELS")]
    return [*directories, image_directory, image_directory.parent / "labels"]


def _get_label_keys(image_path: Path) -> list[_LabelKey]:
    directories = _list_label_directories(image_path.parent)
    return [(directory, image_path.stem) for directory in directories]


def _index_label_files(image_paths: Iterable[Path]) -> dict[_LabelKey, Path]:
    directories = {
        directory for path in image_paths for directory in _list_label_directories(path.parent)
    }
    return {
        (directory, path.stem): path
        for directory in directories
        if directory.is_dir()
        for path in directory.iterdir()
        if path.suffix.lower() == ".txt" and not path.name.startswith(".")
    }


def _reject_orphan_labels(
    files: DatasetFiles, listed_images: Iterable[Path], label_paths: Iterable[Path]
) -> None:
    """Raise `UserError` if a file contains boxes but belongs to no image."""
    image_paths = {*listed_images, *files.image_paths}
    valid_keys = {key for path in image_paths for key in _get_label_keys(path)}
    candidates = {*label_paths, *filter(files.is_in_labels_directory, files.find_by_suffix(".txt"))}
    for path in sorted(candidates):
        has_image = (path.parent, path.stem) in valid_keys
        if not has_image and _BOX_LINE_PATTERN.match(read_utf8_text(path)):
            raise UserError(
                f"{path} labels an image that does not exist: add it, or remove the file"
            )


def _find_data_yaml(files: DatasetFiles) -> tuple[Path, dict[str, Any]] | None:
    """Find and parse the topmost YAML file that has a `names` key, preferring `data.yaml`."""
    paths = files.find_by_suffix(".yaml", ".yml")
    for path in sorted(paths, key=lambda path: (len(path.parts), path.stem != "data")):
        if files.index_file not in (None, path):
            continue
        try:
            # BaseLoader keeps values as strings. Other loaders read `no` as False and `010` as 8.
            settings = yaml.load(read_utf8_text(path), yaml.BaseLoader)
        except yaml.YAMLError as error:
            reason = " ".join(str(error).split())
            raise UserError(f"{path} is not valid YAML ({reason}): fix the file") from error
        if isinstance(settings, dict) and "names" in settings:
            return path, settings
    return None


def _parse_class_names(yaml_path: Path, names: Any) -> list[str]:
    if isinstance(names, dict):
        names = [names.get(str(class_id)) for class_id in range(len(names))]
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise UserError(f"{yaml_path}: `names` must list the classes, or number them from 0")
    return [name.strip() for name in names]


def _list_yaml_images(
    yaml_path: Path, settings: dict[str, Any]
) -> Iterator[tuple[Path, str | None]]:
    """Yield each listed image with its split.

    Training images come last, so that an image listed in two splits counts as a training image.
    """
    split_keys = [key for key in settings if key.isalpha() and parse_split_name(key)]
    base_path = settings.get("path") or "."
    for key in sorted(split_keys, key=lambda key: parse_split_name(key) == "train"):
        split = parse_split_name(key)
        entries = settings[key] if isinstance(settings[key], list) else [settings[key]]
        for entry in filter(None, entries):
            path = _resolve_listed_path(yaml_path.parent, f"{base_path}/{entry}", str(entry))
            if path is not None:
                yield from ((image_path, split) for image_path in _expand_image_source(path))
            elif split != "test":  # Labeling tools list `test` even if it does not exist.
                raise UserError(
                    f"{yaml_path}: the {key} images are not at {entry}: correct that line"
                )


def _expand_image_source(path: Path) -> Iterator[Path]:
    """Yield the images below a directory, or those listed in a text file."""
    if path.is_dir():
        yield from filter(is_image, walk_files(path))
        return
    for line in filter(None, map(str.strip, read_utf8_text(path).splitlines())):
        image_path = _resolve_listed_path(path.parent, line)
        if image_path is None:
            raise UserError(f"{path} lists {line}, which does not exist: remove that line")
        yield image_path


def _resolve_listed_path(directory: Path, *listed_paths: str) -> Path | None:
    """Resolve the first of `listed_paths` that exists.

    A path written on another machine is resolved by its longest suffix that exists in `directory`.
    """
    for listed_path in listed_paths:
        parts = PureWindowsPath(listed_path).parts
        suffixes = [Path(*parts[start:]) for start in range(len(parts))] or [Path()]
        candidates = [directory / suffix for suffix in suffixes if ".." not in suffix.parts]
        for candidate in [*candidates, directory / listed_path]:
            if candidate.exists():
                return Path(os.path.normpath(candidate))
    return None
