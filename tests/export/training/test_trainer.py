import pytest
import torch

from export.data import load_dataset
from export.models.registry import ARCHITECTURES, StripNetConfig, build_network
from export.training.anchors import fit_anchors
from export.training.augmentation import MosaicBatches
from export.training.class_selection import select_classes
from export.training.initialization import copy_with_classes
from export.training.pruning import prune_network
from export.training.recipe import RECIPES, TrainingRecipe
from export.training.run_config import adapt_recipe
from export.training.trainer import Trainer

CPU = torch.device("cpu")
SEGMENTATION_OUTPUT, BACKBONE_OUTPUT = 3, 4


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize(
    ("architecture_name", "recipe_name"),
    [("sdd-yolo", "native"), ("yolov5s-fcc", "native"), ("yolov5s", "sdd-yolo")],
)
def test_trainer_reduces_the_loss_of_yolo_networks(
    small_dataset, architecture_name, recipe_name, device
):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs an NVIDIA GPU and a CUDA build of torch")
    torch.manual_seed(0)
    samples = load_dataset(small_dataset).get_split("train")
    recipe = RECIPES[recipe_name].model_copy(update={"batch_size": 4, "crop_px": 160})
    anchors = torch.from_numpy(fit_anchors(samples, zoom=1, crop_px=160))
    network = build_network(ARCHITECTURES[architecture_name], 2)
    trainer = Trainer(network, anchors, [], recipe, torch.device(device))
    batch = MosaicBatches(samples, [], recipe, zoom=1, seed=0)[0]
    step_count = 8 if recipe.optimizer == "muon" else 30
    total_losses = [
        sum(trainer.train_step(batch, step, step / step_count).values())
        for step in range(step_count)
    ]
    assert total_losses[-1] < 0.93 * total_losses[0]


def test_trainer_distills_into_a_pruned_network_and_keeps_frozen_features(
    small_dataset, tiny_model
):
    network, metadata = tiny_model.network, tiny_model.metadata
    recipe = TrainingRecipe(batch_size=8, freeze=True)
    samples = load_dataset(small_dataset).get_split("train", metadata.classes)
    batch = MosaicBatches(samples, [], recipe, zoom=1, seed=0)[0]
    expected_outputs = network(batch.pixels)
    unpruned = prune_network(network, metadata.architecture, [batch.pixels]).eval()
    torch.testing.assert_close(unpruned(batch.pixels), expected_outputs)

    slim_architecture = StripNetConfig(width=16, depth=3, slim=True)
    pruned = prune_network(network, slim_architecture, [batch.pixels]).eval()
    segmentation_maps = [
        outputs[SEGMENTATION_OUTPUT].flatten()
        for outputs in (pruned(batch.pixels), expected_outputs)
    ]
    assert torch.stack(segmentation_maps).corrcoef()[0, 1] > 0.6

    trainer = Trainer(pruned, torch.tensor(metadata.anchors_px), [network], recipe, CPU)
    teacher_losses = [trainer.train_step(batch, step, step / 12)["teacher"] for step in range(12)]
    assert teacher_losses[-1] < 0.9 * teacher_losses[0]
    torch.testing.assert_close(
        trainer.averaged_network(batch.pixels)[BACKBONE_OUTPUT],
        expected_outputs[BACKBONE_OUTPUT],
        atol=1e-4,
        rtol=1e-4,
    )


def test_self_distillation_applies_only_to_new_classes_without_replay(small_dataset, tiny_model):
    metadata = tiny_model.metadata

    def adapt_to_dataset(box_counts):
        classes = select_classes(box_counts, metadata.classes, None)
        return adapt_recipe(RECIPES["native"], {"batch_size": 4}, classes, metadata)

    recipe = adapt_to_dataset({"dent": 1000})
    assert recipe.self_distillation
    assert not adapt_to_dataset({"dent": 200}).self_distillation
    assert not adapt_to_dataset(dict.fromkeys(metadata.classes, 200)).self_distillation

    samples = load_dataset(small_dataset).get_split("train", metadata.classes)
    batch = MosaicBatches(samples, [], recipe, zoom=1, seed=0)[0]
    network = copy_with_classes(tiny_model, metadata.classes)
    trainer = Trainer(network, torch.tensor(metadata.anchors_px), [], recipe, CPU)
    assert trainer.train_step(batch, 0, completed_fraction=0)["average"] == 0
    assert trainer.train_step(batch, 0, completed_fraction=0.5)["average"] > 0
