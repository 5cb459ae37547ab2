"""One optimization step of a detection network, and the state that it updates."""

import copy
from collections import defaultdict
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor
from torch.optim import SGD, AdamW, Optimizer

from edge.common.errors import UserError
from export.models.head import DetectionNetwork
from export.training.batch_schedule import TrainingBatch
from export.training.distillation import TeacherEnsemble, flip_output, run_network
from export.training.generative_replay import GenerativeReplay
from export.training.loss import NetworkOutput, compute_detection_losses, compute_distillation_loss
from export.training.mixed_precision import enable_mixed_precision
from export.training.muon import KernelMuon
from export.training.recipe import TrainingRecipe

_WARMUP_STEP_COUNT = 150
_REFERENCE_BATCH_SIZE = 32
_MAX_GRADIENT_NORM = 10
_FREEZABLE_STAGES = ("down4", "down8")
_SELF_DISTILLATION_START_FRACTION = 0.2
"""Before this fraction of the run, the averaged network is too inaccurate to be a teacher."""
_SELF_DISTILLATION_FLIPS = ([0], [1], [0, 1])


class Trainer:
    """Owns a network in training, its optimizers and the moving average of its weights.

    Args:
        network: The network to train. It is modified in place.
        anchors: [levels, anchors, (width, height)] in pixels.
        teachers: Networks to distill, with the same classes and anchors.
        recipe: The hyperparameters.
        device: The device to which all networks are moved.
        replay: Generative replay of the source model's classes, if any need it.

    Attributes:
        averaged_network: The moving average of the weights. This is the result of training.
    """

    def __init__(
        self,
        network: DetectionNetwork,
        anchors: Tensor,
        teachers: Sequence[DetectionNetwork],
        recipe: TrainingRecipe,
        device: torch.device,
        replay: GenerativeReplay | None = None,
    ) -> None:
        self._recipe = recipe
        self._device = device
        self._anchors = anchors.float().to(device)
        for module in (network, *teachers):
            module.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._network = network.train()
        self._teachers = TeacherEnsemble(teachers, recipe.repeats)
        self._replay = replay
        self.averaged_network = copy.deepcopy(network).eval().requires_grad_(False)
        if replay:
            # In training mode, batch norms would lose the source data's statistics in a few steps.
            network.eval()
        for name, stage in network.body.named_children():
            if recipe.freeze and name in _FREEZABLE_STAGES:
                stage.eval().requires_grad_(False)
        self._optimizers = self._create_optimizers()

    def train_step(
        self, batch: TrainingBatch, step: int, completed_fraction: float
    ) -> dict[str, float]:
        """Update the weights from one batch, and return the loss terms by name.

        Args:
            batch: The batch that the schedule assigns to this step.
            step: The index of this step in the run.
            completed_fraction: The progress of the run, from 0 to 1.

        Raises:
            UserError: The loss is not finite.
        """
        batch = TrainingBatch(*(tensor.to(self._device, non_blocking=True) for tensor in batch))
        losses = self._compute_losses(batch, step, completed_fraction)
        loss_values = torch.stack(list(losses.values()))
        total_loss = loss_values.sum()
        if not total_loss.isfinite():
            raise UserError(f"training diverged at step {step}: reduce --learning-rate")
        self._network.zero_grad()
        scaled_loss = total_loss * self._recipe.batch_size / _REFERENCE_BATCH_SIZE
        scaled_loss.backward()  # type: ignore[no-untyped-call]
        torch.nn.utils.clip_grad_norm_(self._network.parameters(), _MAX_GRADIENT_NORM)

        learning_rate = self._compute_learning_rate(step, completed_fraction)
        for optimizer in self._optimizers:
            for group in optimizer.param_groups:
                group["lr"] = learning_rate * group.get("lr_multiplier", 1)
            optimizer.step()
        self._update_weight_average(step)
        return dict(zip(losses, loss_values.tolist(), strict=True))

    def get_state(self) -> dict[str, Tensor]:
        """Return the tensors of a checkpoint, on the CPU.

        Their keys are `network/NAME`, `average/NAME` and `OPTIMIZER_INDEX/PARAMETER_INDEX/NAME`.
        """
        sections = {
            "network": self._network.state_dict(),
            "average": self.averaged_network.state_dict(),
        }
        for optimizer_index, optimizer in enumerate(self._optimizers):
            for parameter_index, tensors in optimizer.state_dict()["state"].items():
                sections[f"{optimizer_index}/{parameter_index}"] = tensors
        return {
            f"{prefix}/{name}": tensor.detach().cpu().contiguous()
            for prefix, tensors in sections.items()
            for name, tensor in tensors.items()
        }

    def load_state(self, state: Mapping[str, Tensor]) -> None:
        """Restore the result of `get_state`."""
        sections: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for key, tensor in state.items():
            prefix, _, name = key.rpartition("/")
            sections[prefix][name] = tensor
        self._network.load_state_dict(sections.pop("network"))
        self.averaged_network.load_state_dict(sections.pop("average"))
        for optimizer_index, optimizer in enumerate(self._optimizers):
            parameter_states = {
                int(prefix.split("/")[1]): tensors
                for prefix, tensors in sections.items()
                if prefix.startswith(f"{optimizer_index}/")
            }
            optimizer.load_state_dict(optimizer.state_dict() | {"state": parameter_states})

    def _compute_losses(
        self, batch: TrainingBatch, step: int, completed_fraction: float
    ) -> dict[str, Tensor]:
        """Return the weighted loss terms. Their keys are stored in the checkpoint's history."""
        recipe, anchors = self._recipe, self._anchors
        with enable_mixed_precision(self._device):
            output = run_network(self._network, batch.pixels)
            teacher_output = self._teachers.predict_batch(batch, step)
        supervised = compute_detection_losses(output.logits, batch, anchors, recipe.center_fraction)
        losses = {
            "box": supervised.box,
            "objectness": supervised.objectness * recipe.objectness_loss_weight,
            "classes": supervised.classification * recipe.class_loss_weight,
            "cover": supervised.segmentation,
        }
        if teacher_output:
            losses["teacher"] = compute_distillation_loss(output, teacher_output, anchors)
        elif recipe.self_distillation:
            losses["average"] = anchors.new_zeros(())
            if completed_fraction > _SELF_DISTILLATION_START_FRACTION:
                averaged_output = self._predict_with_average(batch, step)
                losses["average"] = compute_distillation_loss(output, averaged_output, anchors)
        if self._replay:
            losses["rehearsal"] = self._replay.compute_loss(self._network, step)
        return losses

    @torch.no_grad()
    def _predict_with_average(self, batch: TrainingBatch, step: int) -> NetworkOutput:
        """Run the averaged network on flipped crops. As a target, this smooths noisy labels."""
        axes = _SELF_DISTILLATION_FLIPS[step % len(_SELF_DISTILLATION_FLIPS)]
        with enable_mixed_precision(self._device):
            output = run_network(self.averaged_network, batch.flip_axes(axes).pixels)
            return flip_output(output, axes)

    def _compute_learning_rate(self, step: int, completed_fraction: float) -> float:
        # Warm-up ends after a tenth of the run at the latest, or a short run would never finish it.
        warmup_factor = min(1, max((step + 1) / _WARMUP_STEP_COUNT, completed_fraction * 10))
        decay_factor = 1 - (1 - self._recipe.final_learning_rate_fraction) * completed_fraction
        return self._recipe.learning_rate * warmup_factor * decay_factor

    def _create_optimizers(self) -> list[Optimizer]:
        """Create SGD, or Muon for the body's dense kernels and AdamW for everything else.

        A checkpoint refers to optimizers and parameters by index, so their order must not change.
        """
        recipe = self._recipe
        body_parameters = list(self._network.body.parameters())
        head_parameters = [*self._network.heads.parameters(), *self._network.cover.parameters()]
        muon = None
        if recipe.optimizer == "muon":
            muon = KernelMuon(body_parameters, recipe.weight_decay, recipe.momentum)
            body_parameters = [
                parameter for parameter in body_parameters if parameter not in muon.kernels
            ]
        groups = [
            {
                "params": [tensor for tensor in parameters if (tensor.ndim > 1) == is_kernel],
                "weight_decay": recipe.weight_decay if is_kernel else 0.0,
                "lr_multiplier": multiplier,
            }
            for is_kernel in (True, False)
            for parameters, multiplier in (
                (body_parameters, 1),
                (head_parameters, recipe.head_learning_rate_multiplier),
            )
        ]
        if muon is None:
            return [SGD(groups, momentum=recipe.momentum, nesterov=True)]
        return [muon, AdamW(groups, foreach=True)]

    @torch.no_grad()
    def _update_weight_average(self, step: int) -> None:
        """Update a moving average whose window grows with `step`, to at most 5,000 steps."""
        update_rate = max(1 / (1 + step / 12), 2e-4)
        current_weights = self._network.state_dict()
        for name, average in self.averaged_network.state_dict().items():
            if average.is_floating_point():
                average.lerp_(current_weights[name], update_rate)
