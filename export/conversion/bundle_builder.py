"""Builds bundles from a trained model and validates them against the float model."""

import logging
from collections.abc import Sequence
from functools import cached_property

import onnx
import torch

from edge.common.errors import UserError
from edge.common.types import FloatArray, GrayImage
from edge.domain.runtime import HardwareTarget
from edge.inference.bundle import (
    PROBE_FILENAME,
    SCREEN_FILENAME,
    TORCH_PROGRAM_FILENAME,
    Bundle,
    Manifest,
    ModelMetadata,
    Precision,
)
from edge.inference.probe import Probe, add_screen_reference, create_probe
from edge.inference.runtimes import WindowShape, load_runtime
from edge.inference.runtimes.torch import load_program
from export.conversion.accuracy_check import (
    AccuracyCheck,
    AgreementCheck,
    CheckResult,
    MapLossCheck,
)
from export.conversion.graph_export import convert_to_fp16, export_onnx, export_torch_program
from export.conversion.input_folding import fold_input_pixels
from export.conversion.quantization import CPU_SCHEME, GPU_SCHEME, quantize_graph
from export.conversion.screen_export import (
    MIN_SCREEN_RECALL,
    export_screening_network,
    measure_screen_recall,
)
from export.conversion.synthetic_images import render_probe_image
from export.data.dataset import Dataset
from export.data.fingerprints import compute_fingerprints
from export.evaluation.activation_ranges import measure_activation_ranges
from export.evaluation.evidence import attach_evidence, open_cpu_session
from export.evaluation.model_adapter import EvaluationModel
from export.models.screen import ScreeningNetwork
from export.models.serialization import ActivationRanges, TrainedModel

log = logging.getLogger(__name__)


class BundleBuilder:
    """Builds the bundles of one trained model. Work that they have in common is done once.

    Args:
        model: The float model.
        dataset: Labeled images for calibration and for the accuracy check. Without them, the
            stored activation ranges and simulated images are used.
        taught: The manifest's `taught` flag: whether the model was trained on a site's own data.
            Only then is `dataset` taken to show the site's line, and its `val` split evidence.
    """

    def __init__(self, model: TrainedModel, dataset: Dataset | None, *, taught: bool) -> None:
        if (zoom := model.metadata.zoom) != 1:
            raise UserError(
                f"the model was trained on images scaled by {zoom:.1f}, but the daemon does not "
                "scale images: train it with --recipe native"
            )
        self._model = model
        self._dataset = dataset
        self._taught = taught
        self._float_model = EvaluationModel.from_weights(model)
        self._accuracy_check: AccuracyCheck = (
            MapLossCheck(self._float_model, dataset)
            if dataset
            else AgreementCheck(self._float_model)
        )

    @cached_property
    def float_graph(self) -> onnx.ModelProto:
        return export_onnx(self._model.network)

    @cached_property
    def activation_ranges(self) -> ActivationRanges:
        if self._dataset:
            return measure_activation_ranges(self._model.network, self._dataset.get_split("train"))
        return self._model.metadata.ranges

    def export_bundle(
        self, target: HardwareTarget, precision: Precision = "int8"
    ) -> tuple[Bundle, CheckResult]:
        """Build and validate a bundle, and add the screening network where it is useful.

        Raises:
            UserError: The bundle differs too much from the float model.
        """
        bundle = self.build_bundle(target, precision)
        result = self.validate_bundle(bundle)
        # Screening produces small synchronous inferences, which would leave a GPU mostly idle.
        if self._model.screening_network and target == "x86-cpu" and precision == "int8":
            bundle = self._add_screening_network(bundle, self._model.screening_network)
        if self._dataset and self._taught:
            calibration_fingerprints = compute_fingerprints(self._dataset.get_split("train"))
            bundle = attach_evidence(bundle, self._dataset, "val", calibration_fingerprints)
        return bundle.replace_manifest_fields(accuracy=result.accuracy), result

    def build_bundle(self, target: HardwareTarget, precision: Precision) -> Bundle:
        """Build a bundle with its probe, without validation and without a screening network."""
        manifest = Manifest(
            **self._model.metadata.model_dump(include=set(ModelMetadata.model_fields)),
            target=target,
            precision=precision,
            parameters=self._float_model.parameter_count,
            gflops_640=self._float_model.gflops_640,
            accuracy=None,
            taught=self._taught,
            sha256={},
        )
        bundle = Bundle(manifest, self._convert_graph(target, precision).SerializeToString(), b"")
        runtime = load_runtime("onnxruntime", bundle)
        if precision == "int8" and target != "x86-cpu":
            float_runtime = self._float_model.model.runtime
            probe = create_probe(render_probe_image(), float_runtime, quantized_runtime=runtime)
        else:
            probe = create_probe(render_probe_image(), runtime)
        if target == "x86-gpu":
            dtype = torch.float32 if precision == "fp32" else torch.float16
            program = export_torch_program(self._model.network, dtype)
            bundle = bundle.replace_file(TORCH_PROGRAM_FILENAME, program)
        return bundle.replace_file(PROBE_FILENAME, probe)

    def validate_bundle(self, bundle: Bundle) -> CheckResult:
        """Run a bundle on the CPU and compare it with the float model.

        A CPU bundle runs in the runtime that the appliance would select. A GPU bundle runs in ONNX
        Runtime.

        Raises:
            UserError: The bundle fails its probe or the accuracy check.
        """
        is_cpu_bundle = bundle.manifest.target == "x86-cpu"
        try:
            session = open_cpu_session(bundle)
        except UserError as error:
            reason = "the bundle fails its own probe"
            raise self._build_accuracy_error(bundle.manifest, reason) from error
        if is_cpu_bundle and session.rejected_runtimes:
            session.log_runtime_selection()
        program = bundle.extra_files.get(TORCH_PROGRAM_FILENAME)
        if program and (fault := Probe(bundle.probe).check_network(_CpuTorchRuntime(program))):
            raise UserError(f"the bundle's torch program {fault}: use --precision fp32")
        result = self._accuracy_check.check_model(EvaluationModel.from_bundle(session))
        if not result.passed:
            reason = f"{result.summary}; the limit is {result.formatted_limit}"
            raise self._build_accuracy_error(bundle.manifest, reason)
        return result

    def _convert_graph(self, target: HardwareTarget, precision: Precision) -> onnx.ModelProto:
        if precision == "fp32":
            return self.float_graph
        if precision == "fp16":
            return convert_to_fp16(self.float_graph)
        # The operators that stay in float use FP16 on a GPU, where it is faster. A CPU has no FP16
        # arithmetic, so they stay in FP32 there.
        if target == "x86-cpu":
            graph = quantize_graph(self.float_graph, self.activation_ranges, CPU_SCHEME)
            return fold_input_pixels(graph)
        return quantize_graph(convert_to_fp16(self.float_graph), self.activation_ranges, GPU_SCHEME)

    def _add_screening_network(self, bundle: Bundle, network: ScreeningNetwork) -> Bundle:
        """Return the bundle with the screening network, or unchanged if its recall is too low."""
        screened_bundle = bundle.replace_file(SCREEN_FILENAME, export_screening_network(network))
        assert screened_bundle.screen_bundle
        reference_runtime = load_runtime("onnxruntime", screened_bundle.screen_bundle)
        probe = add_screen_reference(screened_bundle.probe, reference_runtime)
        screened_bundle = screened_bundle.replace_file(PROBE_FILENAME, probe)
        session = open_cpu_session(screened_bundle)
        recall = measure_screen_recall(session, self._accuracy_check.get_images())
        if recall >= MIN_SCREEN_RECALL:
            return screened_bundle
        log.warning(
            "the screening network is omitted, because it selects only %.0f%% of detections and "
            "the minimum is %.0f%%; for faster inference, run edge-train screen for longer",
            100 * recall,
            100 * MIN_SCREEN_RECALL,
        )
        return bundle

    def _build_accuracy_error(self, manifest: Manifest, reason: str) -> UserError:
        is_gpu_int8 = manifest.precision == "int8" and manifest.target != "x86-cpu"
        higher_precision = "fp16" if is_gpu_int8 else "fp32"
        remedy = "train for more epochs" if self._dataset else "use --data with real images"
        return UserError(
            f"{manifest.precision.upper()} conversion reduces accuracy too much ({reason}): "
            f"{remedy}, or use --precision {higher_precision}"
        )


class _CpuTorchRuntime:
    """Runs a GPU bundle's torch program on the CPU, so that it can be checked without a GPU."""

    concurrency = 1

    def __init__(self, program: bytes) -> None:
        self._network = load_program(program, "cpu")

    def compile_for_shape(self, shape: WindowShape) -> None:
        """Do nothing, because the program runs only once."""

    @torch.no_grad()
    def run_inference(self, window: GrayImage) -> Sequence[FloatArray]:
        return [output[0].numpy() for output in self._network(torch.tensor(window)[None, None])]
