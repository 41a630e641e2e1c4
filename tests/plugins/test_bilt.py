import pytest
import torch
from torch import nn

from oddframe import core
from oddframe.runtime.compiler import compile_head
from oddframe.runtime.eager import StepScores
from oddframe.runtime.graphs import GraphKey
from oddframe_plugins.bilt.head import BiLT, reverse_pad
from oddframe_plugins.bilt.layers import RecurrentStage, SelfAttention
from oddframe_plugins.losses.focal import FocalLoss

CONTEXT = core.HeadContext(core.FeatureSpec(dim=12, space="test"), ("fight", "fire"), window_steps=8)
LABELS = core.Labels(CONTEXT.labels)
VARIANTS = [
    {},
    {"positions": "absolute"},
    {"bilstm": False},
    {"encoder": False},
    {"bilstm": False, "encoder": False},
    {"reverse_padding": False},
    {"changes": True},
    {"changes": True, "reverse_padding": False},
    {"heads": 12, "reach": 2},
]


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def head_with(**options):
    return BiLT(BiLT.Config(width=16, **options), CONTEXT).eval()


def logits(head, window):
    return head(window[None], torch.ones(1, len(window), dtype=torch.bool)).window[0]


@pytest.mark.parametrize("options", VARIANTS, ids=str)
def test_padding_and_batching_never_change_a_score(options):
    head, lengths = head_with(**options), [1, 2, 5, 8, 13]
    mask = torch.arange(15) < torch.tensor(lengths)[:, None]
    batch = torch.randn(5, 15, 1, 12).masked_fill(~mask[..., None, None], torch.nan)
    alone = torch.stack([logits(head, window[:length]) for window, length in zip(batch, lengths, strict=True)])
    torch.testing.assert_close(head(batch, mask).window, alone)


@pytest.mark.parametrize("options", VARIANTS, ids=str)
def test_every_weight_learns(options):
    head = head_with(**options).train()
    head(torch.randn(3, 8, 1, 12), torch.arange(8) < torch.tensor([[8], [3], [1]])).window.sum().backward()
    assert all(weight.grad.isfinite().all() and weight.grad.any() for weight in head.parameters())


@pytest.mark.parametrize("options", VARIANTS, ids=str)
def test_it_compiles_to_a_graph_that_agrees(options, empty_cache):
    assert compile_head(StepScores(head_with(**options), LABELS), key="bilt", template=GraphKey("any"), name="bilt")


def test_a_short_clip_is_played_backwards():
    steps, mask = reverse_pad(torch.arange(3.0).view(1, 3, 1), torch.ones(1, 3, dtype=torch.bool), 8)
    assert steps.flatten().tolist() == [0, 1, 2, 2, 1, 0, 0, 1]
    assert mask.all()
    head, window = head_with(), torch.randn(3, 1, 12)
    torch.testing.assert_close(logits(head, window), logits(head, window[[0, 1, 2, 2, 1, 0, 0, 1]]))


def test_the_two_lstms_are_one_bidirectional_lstm():
    stage, reference = (
        RecurrentStage(12, 16, SelfAttention(16, 2, 8)),
        nn.LSTM(12, 8, batch_first=True, bidirectional=True),
    )
    backwards = {f"{name}_reverse": weight for name, weight in stage.backwards.state_dict().items()}
    reference.load_state_dict(stage.forwards.state_dict() | backwards)
    steps, mask = torch.randn(2, 5, 12), torch.ones(2, 5, dtype=torch.bool)
    both = reference(steps)[0]
    torch.testing.assert_close(stage(steps, mask), stage.norm(both + stage.attention(both, mask)))


def test_attention_without_positions_is_torchs_own():
    ours, reference = SelfAttention(16, 4, 4), nn.MultiheadAttention(16, 4, batch_first=True)
    reference.in_proj_weight, reference.in_proj_bias = ours.project_in.weight, ours.project_in.bias
    reference.out_proj = ours.project_out
    steps, mask = torch.randn(2, 5, 16), torch.arange(5) < torch.tensor([[5], [2]])
    torch.testing.assert_close(ours(steps, mask), reference(steps, steps, steps, key_padding_mask=~mask)[0])


def test_relative_positions_see_order_but_not_offset():
    attention, steps, real = SelfAttention(16, 2, 8, reach=4), torch.randn(1, 6, 16), torch.ones(1, 6, dtype=torch.bool)
    later = attention(steps, torch.arange(6)[None] >= 2)[:, 2:]
    torch.testing.assert_close(later, attention(steps[:, 2:], real[:, 2:]))
    assert not torch.allclose(attention(steps.flip(1), real).flip(1), attention(steps, real), atol=1e-3)


@pytest.mark.parametrize("positions", ["relative", "absolute"])
def test_the_encoder_alone_sees_the_order_of_steps(positions):
    head, window = head_with(bilstm=False, positions=positions), torch.randn(8, 1, 12)
    assert not torch.allclose(logits(head, window), logits(head, window.flip(0)), atol=1e-4)


def test_the_encoder_has_the_papers_layers():
    encoder = BiLT(None, CONTEXT).encoder
    counts = [
        [sum(isinstance(layer, kind) for layer in projection) for kind in (nn.Linear, nn.Dropout)]
        for projection in (encoder.first_projection, encoder.second_projection)
    ]
    assert (counts, encoder.attention.heads) == ([[4, 3], [2, 1]], 8)


@pytest.mark.parametrize("gamma", [0, 0.5, 2])
def test_focal_loss_is_equation_2(gamma):
    values, targets = torch.randn(6, 2), torch.randint(0, 2, (6, 2)).float()
    right = torch.where(targets == 1, values.sigmoid(), 1 - values.sigmoid())
    loss = FocalLoss(FocalLoss.Config(gamma=gamma), LABELS)
    torch.testing.assert_close(loss(core.HeadOutput(values), targets), (-((1 - right) ** gamma) * right.log()).mean())
    extreme = torch.tensor([[200.0], [-200.0]], requires_grad=True)
    loss(core.HeadOutput(extreme), torch.ones(2, 1)).backward()
    assert extreme.grad.isfinite().all()
