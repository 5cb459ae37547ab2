import itertools

import pytest
import torch

from edge.capture.simulator import Simulator
from export.data.dataset import create_in_memory_samples
from export.training import screen_trainer
from tests.support.images import make_defective_strip


@pytest.fixture
def single_torch_thread():
    """With layers this small, additional threads only add synchronization overhead."""
    original_thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(original_thread_count)


@pytest.mark.usefixtures("single_torch_thread")
def test_screening_network_learns_from_the_teacher_without_labels(tiny_model, monkeypatch):
    # The fake clock advances one second per step, so the duration is a step count.
    monkeypatch.setattr(screen_trainer, "monotonic", itertools.count().__next__)
    recipe = screen_trainer._RECIPE.model_copy(update={"batch_size": 8})
    monkeypatch.setattr(screen_trainer, "_RECIPE", recipe)
    samples = create_in_memory_samples([make_defective_strip(1024, seed=seed) for seed in range(3)])
    network = screen_trainer.train_screening_network(
        tiny_model.network, None, samples, [], duration_s=220, device=torch.device("cpu")
    )

    simulator = Simulator(9, 1280, margin_px=0, defect_chance=1)
    with torch.no_grad():
        logits = network(torch.tensor(simulator.rows(0, 1024))[None, None])
    probabilities = logits[0, ..., 0].sigmoid()
    boxes = [defect.box for defect in simulator.planted(0)]
    center_cells = [((y0 + y1) // 64, (x0 + x1) // 64) for x0, y0, x1, y1 in boxes]
    assert probabilities.median() < 0.1
    assert torch.stack([probabilities[cell] for cell in center_cells]).median() > 0.5
