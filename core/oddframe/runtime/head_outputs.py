"""What a head's graph gives."""

from torch import Tensor, nn

from oddframe.interfaces.head import HeadOutput
from oddframe.runtime.eager import StepScores


class ScoresAndLogits(nn.Module):
    """A head's scores, and the logits that they come from, both 0 in the padding.

    The logits are for checking the graph. A confident head's scores are all 0 or 1 but for rounding: they would hide a
    wrong graph, and a right one would not match them to a share of their size.
    """

    def __init__(self, scores: StepScores) -> None:
        super().__init__()
        self.scores = scores

    def forward(self, features: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        seen: list[HeadOutput] = []
        with self.scores.head.register_forward_hook(lambda _head, _inputs, output: seen.append(output)):
            scores = self.scores(features, mask)
        logits = seen[-1].for_each_step(features.shape[1])
        return scores.masked_fill(~mask[..., None], 0), logits.masked_fill(~mask[..., None], 0)
