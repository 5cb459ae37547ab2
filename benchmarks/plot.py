"""A plot of accuracy against throughput, from the docs' tables: `python -m benchmarks.plot`."""

import re
from pathlib import Path
from typing import NamedTuple

import matplotlib.pyplot as plt
import typer
from matplotlib.ticker import LogLocator

from benchmarks.daemon import PEER_ULTRALYTICS_LABEL
from benchmarks.markdown_table import find_table
from edge.common.cli import run_command
from edge.common.errors import UserError

_DOCS_DIRECTORY = Path(__file__).parents[1] / "docs"
_PEER_NAME = "YOLO11n"
_MODEL_COLOR = "#0b62b0"
_PEER_COLOR = "#666666"


class PlotPoint(NamedTuple):
    """One model's throughput and accuracy."""

    name: str
    rate_mpx_s: float
    map50: float


def read_plot_points(docs_directory: Path = _DOCS_DIRECTORY) -> list[PlotPoint]:
    """Join the throughput table with the accuracy table, by model name.

    Throughput is measured in INT8, so the INT8 accuracy is used where the table gives one.
    """
    map50_by_model = {}
    for row in find_table(docs_directory, "mAP50", "INT8"):
        first_cell = next(iter(row.values()))
        map50_by_model[_extract_model_name(first_cell)] = row["INT8"] or row["mAP50"]
    points = []
    for row in find_table(docs_directory, "Model", "Mpx/s", "Times the peer"):
        label = row["Model"].replace("`", "")
        median_rate = row["Mpx/s"].split()[0].replace(",", "")
        if not (map50 := map50_by_model.get(_extract_model_name(label))):
            raise UserError(f"the accuracy table in {docs_directory} has no mAP50 for {label}")
        points.append(PlotPoint(label, float(median_rate), float(map50)))
    return points


def _extract_model_name(cell: str) -> str:
    return str(re.findall(r"[\w-]+", cell)[0])


def main(out: Path = _DOCS_DIRECTORY / "images/speed.svg", docs: Path = _DOCS_DIRECTORY) -> None:
    """Draw the plot and save it."""
    points = read_plot_points(docs)
    if not any(point.name.startswith(_PEER_NAME) for point in points):
        raise UserError(
            f"the throughput table in {docs} has no row for {_PEER_NAME}: "
            "paste in the output of benchmarks.daemon"
        )
    plt.rcParams["font.size"] = 11
    # A fixed salt makes the SVG's element IDs, and so the file, reproducible.
    plt.rcParams["svg.hashsalt"] = "edge-inspect"
    figure, axes = plt.subplots(figsize=(7.5, 4.2), layout="constrained")
    for name, rate_mpx_s, map50 in points:
        is_peer = name.startswith(_PEER_NAME)
        color = _PEER_COLOR if is_peer else _MODEL_COLOR
        axes.plot(rate_mpx_s, map50, "s" if is_peer else "o", color=color, markersize=8)
        # The peer's two points may be close together, so one of their labels goes below.
        label_offset_pt = -36 if name == PEER_ULTRALYTICS_LABEL else 9
        axes.annotate(
            re.sub(rf"(?<={_PEER_NAME}),? ", "\n", name),
            (rate_mpx_s, map50),
            (0, label_offset_pt),
            textcoords="offset points",
            ha="center",
            color=color,
        )
    axes.set_xscale("log")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter("")
    axes.margins(0.15, 0.25)
    axes.set_xlabel("Megapixels of strip per second, on two Zen 3 cores (log scale)")
    axes.set_ylabel("mAP50 on NEU-DET val")
    axes.grid(color="#e6e6e6")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(out, dpi=150, metadata={"Date": None} if out.suffix == ".svg" else None)


if __name__ == "__main__":
    run_command(lambda: typer.run(main))
