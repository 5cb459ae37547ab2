"""Finds the files of a data set and pairs label files with their images."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePath, PureWindowsPath

from natsort import natsorted

from edge.common.errors import UserError
from edge.domain.source_spec import IMAGE_SUFFIXES

_VOC_MASK_DIRECTORIES = ("SegmentationClass", "SegmentationObject")
_SPLIT_ALIASES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def walk_files(directory: Path) -> Iterator[Path]:
    """Yield every file below a directory, except hidden files and macOS archive metadata.

    Symbolic links are followed, but each directory is visited only once.
    """
    visited_directories = set()
    for parent, subdirectories, filenames in os.walk(directory, followlinks=True):
        real_path = os.path.realpath(parent)
        if real_path in visited_directories:
            subdirectories.clear()
            continue
        visited_directories.add(real_path)
        subdirectories[:] = sorted(
            name for name in subdirectories if not name.startswith((".", "__MACOSX"))
        )
        yield from (Path(parent, name) for name in natsorted(filenames) if not name.startswith("."))


def is_image(path: PurePath) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def get_image_stem(name: str) -> str:
    """Strip the directory and the image extension from a name, if it has them."""
    path = PureWindowsPath(name.strip())  # This class accepts both path separators.
    return path.stem if is_image(path) else path.name


def read_utf8_text(path: Path) -> str:
    """Read a text file, ignoring a byte order mark."""
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text: save it as UTF-8") from error


def parse_split_name(name: str) -> str | None:
    """Return the split that a name such as `valid`, `train2017` or `instances_val` refers to.

    Return None if it refers to no split, or to several.
    """
    words = re.findall("[a-z]+", name.lower())
    splits = {_SPLIT_ALIASES[word] for word in words if word in _SPLIT_ALIASES}
    return splits.pop() if len(splits) == 1 else None


class DatasetFiles:
    """An index of all files in a data set's directory.

    Attributes:
        root: The data set's directory.
        index_file: The `data.yaml` or COCO file, if the user specified one instead of a directory.
        image_paths: All images, except Pascal VOC segmentation masks.
    """

    def __init__(self, path: Path) -> None:
        self.index_file = path if path.is_file() else None
        self.root = path.parent if self.index_file else path
        if self.index_file and self.root.name.lower() == "annotations":
            self.root = self.root.parent
        self._root_split = _SPLIT_ALIASES.get(self.root.resolve().name.lower())
        self._paths = list(walk_files(self.root))
        self.image_paths = [
            path
            for path in self._paths
            if is_image(path) and path.parent.name not in _VOC_MASK_DIRECTORIES
        ]
        self._images_by_stem: dict[str, list[Path]] = defaultdict(list)
        for image_path in self.image_paths:
            self._images_by_stem[image_path.stem].append(image_path)

    def find_by_suffix(self, *suffixes: str) -> list[Path]:
        return [path for path in self._paths if path.suffix.lower() in suffixes]

    def is_in_labels_directory(self, path: Path) -> bool:
        return "labels" in map(str.lower, path.relative_to(self.root).parent.parts)

    def infer_split(self, path: Path) -> str | None:
        """Infer a file's split from its directories below the root, or else from the root."""
        for directory_name in Path(os.path.relpath(path, self.root)).parent.parts:
            if split := parse_split_name(directory_name):
                return split
        return self._root_split

    def find_image(self, label_path: Path, image_name: str) -> Path | None:
        """Find the image that a label file refers to.

        Args:
            label_path: The label file. It decides among several images with the same name.
            image_name: The image's name, with or without its directory and extension.

        Raises:
            UserError: Two images match equally well.
        """
        candidates = self._images_by_stem.get(get_image_stem(image_name), [])
        if len(candidates) < 2:
            return next(iter(candidates), None)
        name_parts = PureWindowsPath(image_name).parts
        label_split = self.infer_split(label_path) or parse_split_name(label_path.stem)

        def rank_candidate(image_path: Path) -> tuple[bool, bool, int]:
            has_same_path = image_path.parts[-len(name_parts) :] == name_parts
            has_same_split = self.infer_split(image_path) == label_split
            common_directories = set(image_path.parent.parts) & set(label_path.parent.parts)
            return has_same_path, has_same_split, len(common_directories)

        best, second_best = sorted(candidates, key=rank_candidate, reverse=True)[:2]
        if rank_candidate(best) == rank_candidate(second_best):
            raise UserError(
                f"{label_path} could refer to {best} or {second_best}: rename or remove one"
            )
        return best
