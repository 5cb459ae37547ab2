import torch
from torch import nn

from export.models.sdd_blocks import BiFPNNode, ChannelGate


def test_bifpn_node_normalizes_weights_and_ignores_negative_ones(features):
    node = BiFPNNode(3, nn.Identity())
    node.weights.copy_(torch.tensor([0.002, -1, 0.006]))
    first, second, third = features, features + 5, features * features
    expected = (0.002 * first + 0 * second + 0.006 * third) / (1e-4 + 0.008)
    torch.testing.assert_close(node(first, second, third), expected)


def test_channel_gate_equals_global_attention_on_a_small_map(features):
    gate = ChannelGate(8, 5).eval()
    channel_conv = gate.along_channels
    pooled = gate.wide(features).mean((2, 3))[:, None]
    logits = torch.conv1d(pooled, channel_conv.weight[..., 0], channel_conv.bias, padding=2)
    expected = logits.sigmoid().reshape(2, 8, 1, 1).expand_as(features)
    torch.testing.assert_close(gate(features), expected)
