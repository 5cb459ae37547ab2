import torch

from export.data import load_dataset
from export.training.augmentation import MosaicBatches
from export.training.distillation import TeacherEnsemble, flip_output
from export.training.loss import compute_detection_losses
from export.training.recipe import TrainingRecipe


def test_teacher_output_is_flipped_with_a_repeated_batch(small_dataset, tiny_model):
    samples = load_dataset(small_dataset).get_split("train", tiny_model.metadata.classes)
    batches = MosaicBatches(samples, [], TrainingRecipe(batch_size=8, repeats=4), zoom=1, seed=0)
    anchors = torch.tensor(tiny_model.metadata.anchors_px)
    teachers = TeacherEnsemble([tiny_model.network], repeats=4)
    # The four repeats of one batch. The first one is flipped, as it can be after a resume.
    steps = 97, 1, 33, 65
    assert len({batches[step].pixels.numpy().tobytes() for step in steps}) == 4
    outputs = {step: teachers.predict_batch(batches[step], step) for step in steps}
    first_losses, *other_losses = (
        torch.stack(compute_detection_losses(outputs[step].logits, batches[step], anchors))
        for step in steps
    )
    for losses in other_losses:
        torch.testing.assert_close(losses, first_losses, rtol=0.02, atol=0)
    torch.testing.assert_close(flip_output(outputs[97], [0, 1]), outputs[1])
