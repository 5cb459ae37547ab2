"""Detection of frames that are missing from a directory, from the numbers in its file names.

A series is the files whose names differ only in a frame counter. Its stride is its smallest step,
and a longer step is a loss. A series that is most of the directory is always checked, however
irregular, because names cannot distinguish a selection of photographs from a recorder that lost
most frames. Several smaller series are checked only if they are regular enough to be recordings.
"""

import itertools
import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

logger = logging.getLogger(__name__)

_NUMBER_PATTERN = re.compile(
    r"[1-9]\d{9,}(?:\.\d+)?"  # Unix time, or a date and time without separators.
    r"|20\d\d[-_.]?[01]\d[-_.]?[0-3]\d[-_t ][0-2]\d[-_.:]?[0-5]\d[-_.:]?[0-5]\d(?:\.\d+|(?!\d))"
    r"|(?P<counter>\d+)"
)
"""A timestamp is no counter: the interval between triggered frames follows the line's speed."""
_MAX_STEP_IN_STRIDES = 1.5
_MIN_REGULAR_FRACTION = 0.9
_MIN_REGULAR_FRACTION_WITH_EVIDENCE = 0.5
_MAX_ISOLATED_LOSSES = 2


class MissingFrames(NamedTuple):
    """The number of frames that are missing after `previous_path`."""

    previous_path: Path
    frame_count: int


class _NumberedFile(NamedTuple):
    path: Path
    digits: str


def find_missing_frames(paths: Sequence[Path]) -> dict[Path, MissingFrames]:
    """Return the frames that are missing before each of `paths`, which are in natural order."""
    dominant_losses: dict[Path, MissingFrames] = {}
    losses: dict[Path, MissingFrames] = {}
    step_count, has_leading_zeros = 0, False
    for series in _group_into_series(paths):
        series_losses = _find_long_steps(series)
        losses |= series_losses
        if 2 * len(series) > len(paths):
            dominant_losses = series_losses
        step_count += max(0, len(series) - 2)  # One step only defines the stride.
        has_leading_zeros |= any(re.match(r"0\d", file.digits) for file in series)
    has_recorder_evidence = has_leading_zeros or len(losses) <= _MAX_ISOLATED_LOSSES
    min_fraction = (
        _MIN_REGULAR_FRACTION_WITH_EVIDENCE if has_recorder_evidence else _MIN_REGULAR_FRACTION
    )
    if losses == dominant_losses or step_count - len(losses) >= min_fraction * step_count:
        return losses
    logger.warning(
        "the file names in %s skip numbers %d times in several series, so they are read as "
        "unrelated images, and those numbers are not recorded as gaps",
        paths[0].parent,
        len(losses) - len(dominant_losses),
    )
    return dominant_losses


def _group_into_series(paths: Sequence[Path]) -> list[list[_NumberedFile]]:
    files_by_template = defaultdict(list)
    for path in paths:
        stem = path.stem.lower()
        matches = list(_NUMBER_PATTERN.finditer(stem))
        is_counter_flags = tuple(bool(match["counter"]) for match in matches)
        template = _NUMBER_PATTERN.sub("/", stem), is_counter_flags
        files_by_template[template].append((path, [match[0] for match in matches]))

    series_by_key = defaultdict(list)
    for template, files in files_by_template.items():
        _, is_counter_flags = template
        values_by_field = {
            field: [int(numbers[field]) for _, numbers in files]
            for field, is_counter in enumerate(is_counter_flags)
            if is_counter
        }
        varying_fields = [key for key, values in values_by_field.items() if len(set(values)) > 1]
        if not varying_fields:
            continue
        spans_by_rising_field = {
            field: values[-1] - values[0]
            for field, values in values_by_field.items()
            if all(first < second for first, second in itertools.pairwise(values))
        }
        # A field that rises throughout counts all files. Otherwise the last varying field restarts
        # for each value of the fields before it, as in `coil7_0001`.
        counter_field = min(
            spans_by_rising_field, key=spans_by_rising_field.__getitem__, default=varying_fields[-1]
        )
        for path, numbers in files:
            prefix = () if spans_by_rising_field else tuple(numbers[:counter_field])
            series_by_key[template, prefix].append(_NumberedFile(path, numbers[counter_field]))
    return list(series_by_key.values())


def _find_long_steps(series: Sequence[_NumberedFile]) -> dict[Path, MissingFrames]:
    pairs = list(itertools.pairwise(series))
    steps = [int(file.digits) - int(previous.digits) for previous, file in pairs]
    stride = min((step for step in steps if step > 0), default=1)
    return {
        file.path: MissingFrames(previous.path, max(1, round(step / stride) - 1))
        for (previous, file), step in zip(pairs, steps, strict=True)
        if step >= _MAX_STEP_IN_STRIDES * stride
    }
