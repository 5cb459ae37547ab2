import torch

from export.training.initialization import copy_with_classes


def test_copy_with_classes_keeps_the_outputs_of_a_reordered_class(tiny_model):
    pixels = torch.randint(256, (1, 1, 64, 64))
    source_head, _, _, source_segmentation, _ = tiny_model.network(pixels)
    network = copy_with_classes(tiny_model, ["new", "patches"]).eval()
    head, _, _, segmentation, _ = network(pixels)
    # `patches` moves from class id 2 to 1. In a head, five box and objectness values come first.
    torch.testing.assert_close(segmentation[..., 1], source_segmentation[..., 2])
    torch.testing.assert_close(
        head.unflatten(-1, (3, -1))[..., [0, 1, 2, 3, 4, 6]],
        source_head.unflatten(-1, (3, -1))[..., [0, 1, 2, 3, 4, 7]],
    )
