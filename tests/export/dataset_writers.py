"""Writes the same labeled images as a Pascal VOC, YOLO or COCO data set."""

import json
from typing import NamedTuple

import numpy as np
from PIL import Image

from edge.capture.simulator import DEFECT_GENERATORS, Simulator
from export.data import load_dataset

CLASSES = ["inclusion", "patches"]


class LabeledImage(NamedTuple):
    name: str
    pixels: np.ndarray
    labels: list
    """Pairs of a class name and (x0, y0, x1, y1) in pixels."""


def generate_labeled_images(count, width=224, height=192):
    """Simulate images with one defect each, alternating between the classes."""
    rng = np.random.default_rng(0)
    simulator = Simulator(width_px=width, margin_px=0, defect_chance=0)
    images = []
    for index in range(count):
        pixels = simulator.rows(index * height, height).astype(float)
        class_name = CLASSES[index % 2]
        gain = DEFECT_GENERATORS[class_name](rng)
        y0, x0 = map(int, rng.integers(np.subtract(pixels.shape, gain.shape)))
        x1, y1 = x0 + gain.shape[1], y0 + gain.shape[0]
        pixels[y0:y1, x0:x1] *= gain
        labels = [(class_name, (x0, y0, x1, y1))]
        images.append(LabeledImage(f"coil {index}.a", pixels.astype(np.uint8), labels))
    return images


def create_white_box_samples(directory, shape, box):
    """Create one black sample with a white labeled box, which lighting changes cannot hide."""
    x0, y0, x1, y1 = box
    pixels = np.zeros(shape, np.uint8)
    pixels[y0:y1, x0:x1] = 255
    write_yolo(directory, [LabeledImage("a", pixels, [("patches", box)])])
    return load_dataset(directory).get_split("train")


def write_text(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def write_images(directory, images):
    directory.mkdir(parents=True, exist_ok=True)
    for image in images:
        Image.fromarray(image.pixels).save(directory / f"{image.name}.png")


def write_voc(root, images, image_directory="IMAGES", label_directory="ANNOTATIONS"):
    write_images(root / image_directory, images)
    for image in images:
        objects = "".join(
            f"<object><name>{class_name}</name><bndbox><xmin>{x0 + 1}</xmin><ymin>{y0 + 1}</ymin>"
            f"<xmax>{x1}</xmax><ymax>{y1}</ymax></bndbox></object>\n"
            for class_name, (x0, y0, x1, y1) in image.labels
        )
        height, width = image.pixels.shape
        size = f"<size><width>{width}</width><height>{height}</height></size>"
        xml = f"<annotation>\n<filename>{image.name}</filename>{size}\n{objects}</annotation>"
        write_text(root / label_directory / f"{image.name}.xml", xml)
    return root


def write_yolo(root, images, image_directory="images", label_directory="labels"):
    write_images(root / image_directory, images)
    write_text(root / "classes.txt", "\n".join(CLASSES))
    for image in images:
        height, width = image.pixels.shape
        lines = [
            f"{CLASSES.index(class_name)} {(x0 + x1) / 2 / width} {(y0 + y1) / 2 / height} "
            f"{(x1 - x0) / width} {(y1 - y0) / height}"
            for class_name, (x0, y0, x1, y1) in image.labels
        ]
        write_text(root / label_directory / f"{image.name}.txt", "\n".join(lines))
    return root


def write_coco(root, images, image_directory="images", label_file="annotations/instances.json"):
    """Write COCO with an unused parent category and category ids that are not consecutive."""
    write_images(root / image_directory, images)
    category_ids = {name: 7 * index for index, name in enumerate(["all", *CLASSES])}
    content = {
        "images": [
            {"id": image_id, "file_name": f"{image.name}.png"}
            for image_id, image in enumerate(images)
        ],
        "categories": [{"id": category_ids[name], "name": name} for name in category_ids],
        "annotations": [
            {
                "image_id": image_id,
                "category_id": category_ids[class_name],
                "bbox": [x0, y0, x1 - x0, y1 - y0],
            }
            for image_id, image in enumerate(images)
            for class_name, (x0, y0, x1, y1) in image.labels
        ],
    }
    write_text(root / label_file, json.dumps(content, indent=1))
    return root


DATASET_WRITERS = [write_voc, write_yolo, write_coco]
