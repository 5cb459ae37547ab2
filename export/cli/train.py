"""The `edge-train` command group."""

from edge.common.cli import BitDepthOption, create_cli_app, run_command
from export.cli.evaluate import evaluate_models
from export.cli.fit import fit_model
from export.cli.options import DatasetArgument, load_dataset_with_warnings, print_dataset_summary
from export.cli.screen import train_screen
from export.cli.validate import validate_bundle

app = create_cli_app("Train defect detectors on labeled images, and evaluate them.")


@app.command("data")
def check_dataset(path: DatasetArgument, bit_depth: BitDepthOption = None) -> None:
    """Count a data set's images and boxes, and list all of its problems."""
    dataset = load_dataset_with_warnings(path, bit_depth, max_warning_count=None)
    for samples in dataset.splits.values():
        for sample in samples:
            sample.read_image()  # This raises an error if the image is damaged.
    print_dataset_summary(dataset)


app.command("fit")(fit_model)
app.command("screen")(train_screen)
app.command("eval")(evaluate_models)
app.command("validate")(validate_bundle)


def main() -> None:
    run_command(app)
