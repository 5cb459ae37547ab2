"""Loads labeled data sets in Pascal VOC, YOLO or COCO format. The format is detected."""

from pathlib import Path

from edge.common.errors import UserError
from export.data.annotations import assemble_dataset
from export.data.coco import read_coco
from export.data.dataset import Dataset, Sample, create_in_memory_samples, read_images
from export.data.file_discovery import DatasetFiles
from export.data.voc import read_voc
from export.data.yolo import read_yolo

__all__ = ["Dataset", "Sample", "create_in_memory_samples", "load_dataset", "read_images"]


def load_dataset(path: Path, bit_depth: int | None = None) -> Dataset:
    """Load and validate a data set. Only the headers of its images are read.

    Args:
        path: The data set's directory, its `data.yaml`, or a COCO file.
        bit_depth: The number of significant bits in images that have more than 8.

    Raises:
        UserError: No labels were found, or a file is invalid.
    """
    if not path.exists():
        raise UserError(f"{path} does not exist: specify the data set's directory")
    files = DatasetFiles(path)
    for read_format in (read_yolo, read_coco, read_voc):
        if annotations := read_format(files):
            return assemble_dataset(files.root, annotations, bit_depth)
    if any(map(files.is_in_labels_directory, files.find_by_suffix(".txt"))):
        raise UserError(
            f"{path} has YOLO labels, but they need data.yaml or classes.txt, and images with "
            "matching names: put images/NAME.jpg beside labels/NAME.txt"
        )
    raise UserError(
        f"{path} contains no labels: add Pascal VOC .xml files, a COCO .json file, "
        "or YOLO .txt files with data.yaml or classes.txt"
    )
