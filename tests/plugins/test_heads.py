import pytest
import torch
from torch import nn

from oddframe import core
from oddframe.runtime.compiler import compile_head
from oddframe.runtime.eager import StepScores
from oddframe.runtime.graphs import GraphKey
from oddframe_plugins.heads.bi_gru import BiGRU
from oddframe_plugins.heads.linear import LinearProbe
from oddframe_plugins.heads.scorer import Scorer

CONTEXT = core.HeadContext(core.FeatureSpec(dim=12, space="test"), ("fight", "fire"), window_steps=8)
HEADS = [(LinearProbe, {}), (LinearProbe, {"per_step": True, "standardise": False}), (Scorer, {})]
HEADS += [(BiGRU, {"layers": layers, "hidden": 8, "projection": 16}) for layers in (1, 2, 3)]


@pytest.fixture(params=HEADS, ids=str)
def head(request):
    torch.manual_seed(0)
    kind, options = request.param
    head = kind(kind.Config(**options), CONTEXT)
    for weight in head.parameters():
        nn.init.normal_(weight, std=0.2)
    return head.eval()


def test_padding_and_batching_never_change_a_score(head):
    lengths = [1, 2, 5, 8]
    mask = torch.arange(8) < torch.tensor(lengths)[:, None]
    batch = torch.randn(4, 8, 1, 12).masked_fill(~mask[..., None, None], torch.nan)
    together = head(batch, mask)
    for at, length in enumerate(lengths):
        alone = head(batch[at : at + 1, :length], mask[at : at + 1, :length])
        torch.testing.assert_close(together.window[at], alone.window[0])
        torch.testing.assert_close(together.for_each_step(8)[at, :length], alone.for_each_step(length)[0])


def test_every_weight_learns(head):
    head.train()(torch.randn(3, 8, 1, 12), torch.arange(8) < torch.tensor([[8], [3], [1]])).window.sum().backward()
    assert all(weight.grad.isfinite().all() and weight.grad.any() for weight in head.parameters())


def test_it_compiles_to_a_graph_that_agrees(head, empty_cache):
    scores = StepScores(head, core.Labels(CONTEXT.labels, exclusive=True))
    assert compile_head(scores, key="head", template=GraphKey("any"), name="head")


def test_the_bi_gru_has_the_sizes_of_table_3_and_torchs_bidirectional_layers():
    head = BiGRU(None, core.HeadContext(core.FeatureSpec(dim=300, space="test"), ("fight",), 4))
    dense = [head.fc1, head.fc2, *head.scorer[::3]]
    assert [layer.weight.T.shape for layer in dense] == [(256, 128), (128, 4096), (4096, 512), (512, 32), (32, 1)]
    reference = nn.GRU(300, 128, num_layers=2, bidirectional=True, batch_first=True)
    reference.load_state_dict(
        {
            f"{name[:-1]}{depth}{suffix}": weight
            for suffix, layers in [("", head.forwards), ("_reverse", head.backwards)]
            for depth, layer in enumerate(layers)
            for name, weight in layer.state_dict().items()
        }
    )
    features, mask = torch.randn(2, 4, 1, 300), torch.ones(2, 4, dtype=torch.bool)
    expected = head.eval().scorer(head.fc2(head.fc1(reference(head.normalised(features, mask))[0]).relu()))
    torch.testing.assert_close(head(features, mask).steps, expected)


def test_standardising_learns_from_real_steps_only():
    torch.manual_seed(0)
    layer, mask = core.Standardise(3), torch.arange(10) < torch.tensor([[5]] * 400)
    steps = (3 + 2 * torch.randn(400, 10, 3)).masked_fill(~mask[..., None], 1000)
    layer(steps, mask)
    scaled = layer.eval()(steps, mask)[mask]
    assert (float(scaled.mean()), float(scaled.std())) == pytest.approx((0, 1), abs=0.01)


@pytest.mark.parametrize("dim", [16, 300, 2560])
def test_a_wide_input_does_not_saturate_a_new_recurrent_layer(dim):
    torch.manual_seed(0)
    gates = torch.randn(100, dim) @ core.recurrent_layer(nn.LSTM, dim, 64).weight_ih_l0.T
    assert 0.1 < gates.std() < 1
