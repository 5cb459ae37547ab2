"""Composes the base model's training set: `python -m export.data.base_dataset`.

The result is a YOLO data set with each label file beside its image. Only the `train` split of each
source is used. Its directories are:

- `train/tiles`: the images of one data set whose classes are kept.
- `train/frames`: the camera frames of other data sets, with every label renamed to `defect`.
- `train/rescaled`: smaller and larger copies of those frames.
- `train/synthetic`: drawn defects on clean crops of those frames, and on generated steel.
- `val`: the frames of about a tenth of the coils, which are left out of all of the above.
"""

import hashlib
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
import typer
import yaml
from numpy.random import Generator
from PIL import Image

from edge.common.cli import run_command
from edge.common.errors import UserError
from edge.common.types import FloatArray, GrayImage
from export.data import Sample, load_dataset
from export.data.synthetic_defects import draw_defects, generate_steel

GENERIC_CLASS = "defect"
_TILE_COPY_COUNT = 4
"""Training samples images uniformly, so copies keep the tiles at about 40% of the samples."""
_FRAME_SCALES = (0.7, 1.4)
_SYNTHETIC_SIDE_PX = 256
_GENERATED_STEEL_FRACTION = 0.25
_CROP_ATTEMPT_COUNT = 20
_MIN_STEEL_BRIGHTNESS = 30
_JPEG_QUALITY = 95
_GC10_FILE_STEM = re.compile(r"img_\d+_(?P<coil>[^_]+)_\d+")


def compose_dataset(
    tile_dataset_path: Path,
    frame_dataset_paths: Sequence[Path],
    output_directory: Path,
    synthetic_count: int,
) -> None:
    """Write the data set that the module docstring describes. The result is deterministic."""
    if output_directory.exists() and any(output_directory.iterdir()):
        raise UserError(f"{output_directory} is not empty: give a new or empty --out")
    tile_dataset = load_dataset(tile_dataset_path)
    class_names = list(dict.fromkeys([*tile_dataset.classes, GENERIC_CLASS]))
    generic_class_id = class_names.index(GENERIC_CLASS)
    frames = [
        _relabel_sample(sample, generic_class_id)
        for path in frame_dataset_paths
        for sample in load_dataset(path).get_split("train")
    ]
    train_frames = [frame for frame in frames if not is_held_out(frame.image_path)]
    val_frames = [frame for frame in frames if is_held_out(frame.image_path)]
    if not train_frames or not val_frames:
        raise UserError(
            f"the frames split into {len(train_frames)} for training and {len(val_frames)} for "
            "validation, and each needs at least 1: give data sets with more coils"
        )

    train_directory = output_directory / "train"
    exports = [
        (train_directory / "tiles", tile_dataset.get_split("train") * _TILE_COPY_COUNT, 1.0),
        (train_directory / "frames", train_frames, 1.0),
        *(
            (train_directory / "rescaled" / str(scale), train_frames, scale)
            for scale in _FRAME_SCALES
        ),
        (output_directory / "val", val_frames, 1.0),
    ]
    write_synthetic = partial(
        _write_synthetic_sample, train_directory / "synthetic", train_frames, generic_class_id
    )
    with ThreadPoolExecutor() as pool:
        futures = [pool.submit(write_synthetic, index) for index in range(synthetic_count)]
        for directory, samples, scale in exports:
            for index, sample in enumerate(samples):
                path = directory / f"{index:05}-{sample.image_path.name}"
                futures.append(pool.submit(_copy_sample, sample, scale, path))
        for future in futures:
            future.result()
    settings = {"train": "train", "val": "val", "names": class_names}
    (output_directory / "data.yaml").write_text(yaml.safe_dump(settings), "utf-8")


def is_held_out(image_path: Path) -> bool:
    """Whether a frame belongs to the tenth of the coils that is kept for validation.

    GC10-DET's file names contain the coil. Any other frame is treated as a coil of its own.
    """
    match = _GC10_FILE_STEM.fullmatch(image_path.stem)
    coil_id = match["coil"] if match else image_path.stem
    digest = hashlib.sha256(coil_id.encode(errors="surrogateescape")).digest()
    return int.from_bytes(digest, "big") % 10 == 0


def _relabel_sample(sample: Sample, class_id: int) -> Sample:
    class_ids = np.full_like(sample.labels.class_ids, class_id)
    return sample._replace(labels=replace(sample.labels, class_ids=class_ids))


def _copy_sample(sample: Sample, scale: float, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if scale == 1:
        path.write_bytes(sample.image_path.read_bytes())
    else:
        interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
        image = cv2.resize(
            sample.read_image(), None, fx=scale, fy=scale, interpolation=interpolation
        )
        Image.fromarray(image).save(path.with_suffix(".jpg"), quality=_JPEG_QUALITY)
    _write_labels(
        path, sample.labels.xyxy / np.tile(sample.size, 2), sample.labels.class_ids.tolist()
    )


def _write_synthetic_sample(
    directory: Path, frames: Sequence[Sample], class_id: int, index: int
) -> None:
    rng = np.random.default_rng(index)
    steel = None
    if rng.random() >= _GENERATED_STEEL_FRACTION:
        steel = _crop_clean_steel(rng, frames)
    if steel is None:
        steel = generate_steel(rng, _SYNTHETIC_SIDE_PX)
    image, xyxy = draw_defects(rng, steel)
    directory.mkdir(parents=True, exist_ok=True)
    path = directory / f"{index:05}.jpg"
    Image.fromarray(image).save(path, quality=_JPEG_QUALITY)
    _write_labels(path, xyxy / _SYNTHETIC_SIDE_PX, [class_id] * len(xyxy))


def _crop_clean_steel(rng: Generator, frames: Sequence[Sample]) -> GrayImage | None:
    """Return a random square of steel that overlaps no label, or None if no attempt finds one."""
    side_px = _SYNTHETIC_SIDE_PX
    for _ in range(_CROP_ATTEMPT_COUNT):
        frame = frames[int(rng.integers(len(frames)))]
        if min(frame.size) < side_px:
            continue
        left, top = (int(rng.integers(length - side_px + 1)) for length in frame.size)
        if len(frame.labels.clip_to(left, top, left + side_px, top + side_px)):
            continue
        crop = frame.read_image()[top : top + side_px, left : left + side_px]
        if np.median(crop) > _MIN_STEEL_BRIGHTNESS:
            return crop
    return None


def _write_labels(image_path: Path, normalized_xyxy: FloatArray, class_ids: Sequence[int]) -> None:
    lines = [
        f"{class_id} {(x0 + x1) / 2:.6f} {(y0 + y1) / 2:.6f} {x1 - x0:.6f} {y1 - y0:.6f}\n"
        for class_id, (x0, y0, x1, y1) in zip(class_ids, normalized_xyxy, strict=True)
    ]
    image_path.with_suffix(".txt").write_text("".join(lines), "utf-8")


def main(
    tiles: Annotated[Path, typer.Argument(help="The data set whose classes are kept.")],
    frames: Annotated[list[Path], typer.Argument(help="Data sets whose labels become `defect`.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty directory.")],
    synthetic_count: Annotated[int, typer.Option(min=0, help="Images with drawn defects.")] = 3600,
) -> None:
    """Compose a base model's training set from several mills' data sets."""
    compose_dataset(tiles, frames, out, synthetic_count)


if __name__ == "__main__":
    run_command(lambda: typer.run(main))
