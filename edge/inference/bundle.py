"""The model bundle: a directory with a network, its probe, and a manifest with their checksums.

The aliases of the pydantic fields are the keys of manifest.json. They are part of the stored
format, so they must stay the same if a field is renamed.
"""

import hashlib
import logging
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, ValidationError, model_validator

from edge.common.directory_update import update_directory_atomically
from edge.common.errors import UserError, format_validation_error, suggest_choice
from edge.common.format_version import check_format_version
from edge.inference.evidence import Evidence
from edge.inference.hardware import detect_hardware_target

log = logging.getLogger(__name__)

FORMAT_VERSION = 3
MANIFEST_FILENAME = "manifest.json"
NETWORK_FILENAME = "model.onnx"
PROBE_FILENAME = "probe.npz"
TORCH_PROGRAM_FILENAME = "program.pt2"
"""The same network for the torch runtime, in bundles for `x86-gpu`."""
SCREEN_FILENAME = "screen.onnx"
"""The screening network, in bundles for `x86-cpu`."""
ANOMALY_MODEL_FILENAME = "surface.npz"
"""The anomaly model of a line's normal surface, in bundles from `edge-inspect learn`."""
MODELS_DIRECTORY_VARIABLE = "EDGE_INSPECT_MODELS"
"""The environment variable for the directory of installed bundles, which is searched first."""
SHIPPED_BUNDLES_DIRECTORY = Path(__file__).parents[1] / "models"
EXPORTED_BUNDLES_DIRECTORY = Path("bundles")
"""The default output directory of `edge-export`, which is searched last."""
BUILTIN_MODEL_NAMES = ("strip-net", "strip-net-tiny", "sdd-yolo", "yolov5s-fcc")
_NAME_PATTERN = r"\w[\w.-]*"
_DIGEST_LENGTH = 12
_FORMAT_3_FIELDS = ("pixel_size_mm", "training_images", "evidence")

Precision = Literal["int8", "fp16", "fp32"]
Score = Annotated[float, Field(gt=0, le=1)]
_Filename = Annotated[str, Field(pattern=f"^{_NAME_PATTERN}$")]
_AnchorSize = tuple[PositiveFloat, PositiveFloat]
_LevelAnchors = tuple[_AnchorSize, _AnchorSize, _AnchorSize]


class Accuracy(BaseModel):
    """The accuracy of a bundle, measured on real images that the model was not trained on."""

    data: str = Field(alias="data")
    """The name of the data set."""
    images: int = Field(alias="images")
    """The number of images."""
    map50: float = Field(alias="map50")
    map50_95: float = Field(alias="map50_95")


class ModelMetadata(BaseModel):
    """The properties that a model has in every form, from float weights to a bundle."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    name: str = Field(alias="name", pattern=f"^{_NAME_PATTERN}$")
    classes: list[str] = Field(alias="classes", min_length=1)
    """The class names, indexed by class id."""
    anchors_px: tuple[_LevelAnchors, _LevelAnchors, _LevelAnchors] = Field(alias="anchors_px")
    """The width and height of each anchor of each detection head."""
    thresholds: dict[str, Score] = Field(alias="thresholds")
    """The lowest score to report, by class name."""
    provenance: str = Field(alias="provenance")
    """How, and on what data, the model was trained."""
    pixel_size_mm: tuple[PositiveFloat, PositiveFloat] | None = Field(
        alias="pixel_size_mm", default=None
    )
    """The pixel size (across, along) that the model was trained, learned or validated at."""
    training_images: str | None = Field(alias="training_images", default=None)
    """The fingerprints of the images that the network was trained on, separated by spaces."""
    evidence: Evidence | None = Field(alias="evidence", default=None)
    """What the model found in held-out labeled images of the line."""

    @model_validator(mode="after")
    def _check_threshold_classes(self) -> "ModelMetadata":
        if sorted(self.thresholds) != sorted(self.classes):
            raise ValueError("thresholds must name each class once")
        return self


class Manifest(ModelMetadata):
    """The content of manifest.json."""

    format_version: int = Field(alias="format_version", default=FORMAT_VERSION)
    target: str = Field(alias="target")
    """The hardware that the bundle was exported for."""
    precision: Precision = Field(alias="precision")
    parameters: int = Field(alias="parameters")
    """The number of parameters in the network."""
    gflops_640: float = Field(alias="gflops_640")
    """The cost of one 640 by 640 px image."""
    accuracy: Accuracy | None = Field(alias="accuracy")
    taught: bool = Field(alias="taught", default=False)
    """Whether the network was trained, or the anomaly model fitted, on data from this line.

    It has no effect on verdicts, which depend on `evidence`.
    """
    sha256: dict[_Filename, str] = Field(alias="sha256")
    """The checksum of every other file of the bundle, by file name."""


class _FormatHeader(BaseModel):
    format_version: int = Field(alias="format_version")


@dataclass(frozen=True)
class Bundle:
    """A bundle in memory: its manifest and the content of each file."""

    manifest: Manifest
    network: bytes
    probe: bytes
    extra_files: Mapping[str, bytes] = field(default_factory=dict)
    """The content of the optional files, by file name."""

    @property
    def files(self) -> dict[str, bytes]:
        """The content of every file except the manifest, by file name."""
        return {NETWORK_FILENAME: self.network, PROBE_FILENAME: self.probe, **self.extra_files}

    @property
    def digest(self) -> str:
        """A short hash of the files that affect the detections."""
        checksums = self.manifest.sha256
        digest = checksums[NETWORK_FILENAME]
        extra_checksums = [
            checksums[name] for name in sorted(self.extra_files) if name != TORCH_PROGRAM_FILENAME
        ]
        if extra_checksums:
            digest = _compute_checksum("".join([digest, *extra_checksums]).encode())
        return digest[:_DIGEST_LENGTH]

    @property
    def screen_bundle(self) -> "Bundle | None":
        """A copy with the screening network as its `network`, or None if there is none."""
        if SCREEN_FILENAME not in self.extra_files:
            return None
        return replace(self, network=self.extra_files[SCREEN_FILENAME])

    def replace_file(self, name: str, content: bytes) -> "Bundle":
        """Return a copy with one file added or replaced, and with all checksums updated."""
        files = self.files | {name: content}
        checksums = {filename: _compute_checksum(files[filename]) for filename in files}
        return _assemble_bundle(self.manifest, files).replace_manifest_fields(
            sha256=checksums, format_version=FORMAT_VERSION
        )

    def replace_manifest_fields(self, **changes: object) -> "Bundle":
        """Return a copy with new, validated values for the given keys of manifest.json."""
        fields = self.manifest.model_dump(by_alias=True) | changes
        if any(changes.get(name) is not None for name in _FORMAT_3_FIELDS):
            fields["format_version"] = FORMAT_VERSION
        return replace(self, manifest=Manifest.model_validate(fields))


def _assemble_bundle(manifest: Manifest, files: Mapping[str, bytes]) -> Bundle:
    extra_files = dict(files)
    network, probe = extra_files.pop(NETWORK_FILENAME), extra_files.pop(PROBE_FILENAME)
    return Bundle(manifest, network, probe, extra_files)


def _compute_checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def parse_format_version(text: str) -> int:
    """Return the format version of a JSON document, whose other keys may be of a later format."""
    return _FormatHeader.model_validate_json(text).format_version


def find_bundle(model: str) -> Path:
    """Return the directory of a bundle that is given by name or by path.

    A name is searched for among the installed, the shipped and the exported bundles, in that
    order, and is then tried as a path. `./name` is always a path.

    Raises:
        UserError: If there is no such directory.
    """
    if re.fullmatch(_NAME_PATTERN, model):
        exported_directory = EXPORTED_BUNDLES_DIRECTORY / model
        candidates = [SHIPPED_BUNDLES_DIRECTORY / model, exported_directory]
        if installed_root := os.environ.get(MODELS_DIRECTORY_VARIABLE):
            candidates.insert(0, Path(installed_root) / model)
        for directory in candidates:
            if not directory.is_dir():
                continue
            if exported_directory.is_dir() and not exported_directory.samefile(directory):
                log.warning(
                    "using the installed %s; to use yours, give %s", model, exported_directory
                )
            return directory
    directory = Path(os.path.expanduser(model))
    if model and directory.is_dir():
        return directory
    if model in BUILTIN_MODEL_NAMES:
        raise UserError(f"model {model} is not exported yet: {_format_export_remedy(model)}")
    raise UserError(
        f"model {model!r} is neither a directory nor a model name: "
        f"{suggest_choice(model, BUILTIN_MODEL_NAMES)}"
    )


def _format_export_remedy(model: str | Path) -> str:
    return f"run edge-export --target {detect_hardware_target()} --model {model}"


def load_bundle(directory: Path) -> Bundle:
    """Read a bundle and verify its checksums.

    Raises:
        UserError: If a file is missing or corrupt, or if a later release wrote the bundle.
    """

    def create_damage_error(cause: str) -> UserError:
        return UserError(
            f"{directory} is not a whole model bundle ({cause}): copy or export it again"
        )

    manifest_path = directory / MANIFEST_FILENAME
    if not manifest_path.exists() and any(directory.glob("*.safetensors")):
        raise UserError(
            f"{directory} holds weights, not a bundle: {_format_export_remedy(directory)}"
        )
    try:
        manifest_text = manifest_path.read_text("utf-8-sig", errors="replace")
        check_format_version(parse_format_version(manifest_text), FORMAT_VERSION, directory)
        manifest = Manifest.model_validate_json(manifest_text)
        filenames = dict.fromkeys([NETWORK_FILENAME, PROBE_FILENAME, *manifest.sha256])
        files = {name: (directory / name).read_bytes() for name in filenames}
    except OSError as error:
        raise create_damage_error(f"{Path(error.filename).name}: {error.strerror}") from error
    except ValidationError as error:
        cause = f"{MANIFEST_FILENAME}: {format_validation_error(error)}"
        raise create_damage_error(cause) from error
    for name, content in files.items():
        if manifest.sha256.get(name) != _compute_checksum(content):
            raise create_damage_error(
                f"{name} is corrupt: its checksum differs from the manifest's"
            )
    return _assemble_bundle(manifest, files)


def _check_replaceable(directory: Path) -> None:
    is_occupied = directory.exists() and any(directory.iterdir())
    if is_occupied and not (directory / NETWORK_FILENAME).exists():
        raise UserError(
            f"{directory} holds something other than a bundle: choose another directory"
        )


def check_output_directory(directory: Path) -> None:
    """Raise `UserError` if the `--out` of a command that writes a bundle is unusable."""
    if directory.resolve().is_relative_to(SHIPPED_BUNDLES_DIRECTORY.resolve()):
        raise UserError(f"--out {directory} is part of the installation: choose another directory")
    if directory.exists() and not directory.is_dir():
        raise UserError(f"--out {directory} is a file: give a directory")


def read_existing_manifest(directory: Path) -> Manifest | None:
    """Return the manifest of the bundle that `save_bundle` would replace, if it is readable.

    Raises:
        UserError: If the directory is not empty and holds no bundle.
    """
    _check_replaceable(directory)
    try:
        return Manifest.model_validate_json((directory / MANIFEST_FILENAME).read_text("utf-8-sig"))
    except (OSError, ValueError):
        return None


def save_bundle(bundle: Bundle, directory: Path) -> None:
    """Write a bundle. An existing bundle in `directory` stays intact until the new one is complete.

    Raises:
        UserError: If the directory is not empty and holds no bundle.
    """
    _check_replaceable(directory)
    # A copy of a bundle of an earlier format must not gain keys that its format lacks.
    unset_fields = {name for name in _FORMAT_3_FIELDS if getattr(bundle.manifest, name) is None}
    manifest_text = bundle.manifest.model_dump_json(indent=2, by_alias=True, exclude=unset_fields)
    manifest_text += "\n"
    # The networks of the previous bundle are deleted unless this one replaces them.
    stale_files = {TORCH_PROGRAM_FILENAME: None, SCREEN_FILENAME: None}
    update_directory_atomically(
        directory, {**stale_files, **bundle.files, MANIFEST_FILENAME: manifest_text.encode()}
    )
