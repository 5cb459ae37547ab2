"""The `learn` command."""

import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from edge.cli.options import ConfigOption, ModelOption, ModeOption, RuntimeOption, load_cli_config
from edge.common.cli import BitDepthOption
from edge.common.errors import UserError, escape_unprintable, suggest_choice
from edge.domain.source_spec import SOURCE_SYNTAX_HELP, parse_source

if TYPE_CHECKING:
    from edge.config import Config
    from edge.learning import Learned

_MONTAGE_DIRECTORY_NAME = "fires-all-over"
_MAX_DURATION_S = 3600
_MIN_REPORTED_REJECTION_PERCENT = 1


def learn_surface(
    source: Annotated[
        str,
        Argument(metavar="SRC", help=f"A source of ordinary strip. One of: {SOURCE_SYNTAX_HELP}."),
    ],
    out: Annotated[Path, Option(metavar="DIR", help="Where to write the learned bundle.")],
    model: ModelOption = None,
    threshold: Annotated[
        float | None,
        Option(metavar="S", help="The lowest score of an unknown defect. Default: 0.5."),
    ] = None,
    clean: Annotated[
        list[str] | None,
        Option(
            metavar="CLASS",
            help="Confirm that this class's crops show clean steel, and raise its threshold.",
        ),
    ] = None,
    seconds: Annotated[
        float, Option(metavar="N", help="The longest time for which a live source is read.")
    ] = 20,
    config: ConfigOption = None,
    mode: ModeOption = None,
    runtime: RuntimeOption = None,
    bit_depth: BitDepthOption = None,
) -> None:
    """Learn a line's normal surface, so that deviations from it are reported as `unknown`."""
    from edge import learning
    from edge.deployment.model_set import get_runtime_candidates, resolve_bundle_directories
    from edge.detection.anomaly.contrast_model import DEFAULT_ANOMALY_THRESHOLD
    from edge.detection.recall import assess_model
    from edge.detection.recall_formatting import format_evidence_report
    from edge.inference.bundle import load_bundle, save_bundle
    from edge.learning.acquisition import acquire_images

    if threshold is None:
        threshold = DEFAULT_ANOMALY_THRESHOLD
    _validate_options(threshold, seconds, out)
    site_config = load_cli_config(config, source, mode, model, runtime, bit_depth)
    # Stored activations apply only if a config file identifies the site.
    bundle_directories = resolve_bundle_directories(site_config, None if config else [])
    bundle = load_bundle(bundle_directories[None])
    clean_classes = clean or []
    for name in clean_classes:
        if name not in bundle.manifest.classes:
            suggestion = suggest_choice(name, bundle.manifest.classes)
            raise UserError(f"--clean {name!r} is not a class of the model: {suggestion}")

    camera_config = site_config.cameras[0]
    images, is_consecutive = acquire_images(camera_config, seconds)
    learned = learning.learn(
        bundle,
        images,
        threshold=threshold,
        consecutive=is_consecutive,
        min_brightness=camera_config.min_brightness,
        min_focus=camera_config.min_focus,
        runtimes=get_runtime_candidates(site_config),
        pixel_size_mm=_get_pixel_size(site_config),
    )
    save_bundle(learned.bundle, out)
    _print_summary(learned, threshold)
    confirmed_classes = _review_proposals(learned, out / _MONTAGE_DIRECTORY_NAME, clean_classes)
    if confirmed_classes:
        save_bundle(learned.confirmed(confirmed_classes), out)
    print("Learning is no evidence that the model finds defects.")
    for sentence in format_evidence_report(assess_model(learned.bundle.manifest)):
        print(escape_unprintable(sentence))
    printable_path = escape_unprintable(str(out))
    print(f"Wrote {printable_path}. To use it, run edge-inspect models activate with it.")


def _validate_options(threshold: float, duration_s: float, output_directory: Path) -> None:
    from edge.inference.bundle import check_output_directory

    if not 0 < threshold <= 1:
        raise UserError(
            f"--threshold {threshold:g} is out of range: give a score above 0 and at most 1"
        )
    if not 0 < duration_s <= _MAX_DURATION_S:
        raise UserError(
            f"--seconds {duration_s:g} is out of range: "
            f"give a value above 0 and at most {_MAX_DURATION_S}"
        )
    check_output_directory(output_directory)


def _get_pixel_size(config: "Config") -> tuple[float, float] | None:
    """Return the pixel size of the first camera's raw frames, if it is known on both axes."""
    from edge.strip.position.calibration import resolve_calibration

    camera = config.cameras[0]
    if not (camera.mm_per_px and camera.source):
        return None
    mode = camera.mode or parse_source(camera.source).default_mode
    calibration = resolve_calibration(camera, config.line, mode, is_live=True)
    if calibration.rows_per_s or not calibration.row_pitch_mm:
        return None
    return camera.mm_per_px, calibration.row_pitch_mm


def _print_summary(learned: "Learned", threshold: float) -> None:
    from edge.detection.anomaly.contrast_model import ANOMALY_CLASS_NAME

    print(f"Learned the surface from {learned.strip_pixel_count / 1e6:.1f} Mpx of steel.")
    for fault, pixel_count in learned.rejected_pixel_counts.items():
        if 100 * pixel_count >= _MIN_REPORTED_REJECTION_PERCENT * learned.strip_pixel_count:
            print(f"Left out {pixel_count / 1e6:.2g} Mpx that were {fault}.")
    anomaly_count = learned.events[ANOMALY_CLASS_NAME]
    noun = "event" if anomaly_count == 1 else "events"
    print(
        f"These images would raise {anomaly_count} unknown {noun} "
        f"at --threshold {threshold:g}; a higher threshold raises fewer."
    )
    known_counts = [
        f"{count} {escape_unprintable(name)}"
        for name, count in learned.events.items()
        if count and name != ANOMALY_CLASS_NAME
    ]
    if known_counts:
        print(f"Of known classes, they would raise {', '.join(known_counts)}.")


def _review_proposals(
    learned: "Learned", montage_directory: Path, clean_classes: list[str]
) -> list[str]:
    """Save a montage for each proposal, and return the classes that the user confirms as clean."""
    from edge.learning.montage import render_montage

    for stale_path in montage_directory.glob("*.png"):
        stale_path.unlink()
    with suppress(OSError):
        montage_directory.rmdir()
    confirmed_classes = []
    for name, proposal in learned.suspects.items():
        montage_directory.mkdir(exist_ok=True)
        montage_path = montage_directory / (re.sub(r"[^\w-]", "_", name) + ".png")
        render_montage(proposal.crops).save(montage_path)
        printable_name = escape_unprintable(name)
        change = f"from {proposal.current_threshold:g} to {proposal.proposed_threshold:g}"
        print(
            f"{printable_name} fires all over ({proposal.box_count} boxes): "
            f"look at {escape_unprintable(str(montage_path))}"
        )
        question = f"  Is all of that clean steel? Its threshold would rise {change}"
        if name in clean_classes or (sys.stdin.isatty() and typer.confirm(question)):
            confirmed_classes.append(name)
            print(f"  Raised its threshold {change}.")
        else:
            print(
                f"  If that is clean steel, --clean {printable_name} raises its threshold {change}."
            )
    for name in sorted(set(clean_classes) - set(confirmed_classes)):
        print(f"{escape_unprintable(name)} does not fire all over, so its threshold is unchanged.")
    return confirmed_classes
