import torch
from torch import nn

from oddframe import core


class Colour(core.Extractor):
    class Config(core.Config):
        fps: float = 5.0

    def __init__(self, config):
        super().__init__(config)
        self.project = nn.Linear(3, 8)
        self.sampling = core.Sampling(width=16, height=16, stride_s=1 / config.fps)
        self.features = core.FeatureSpec(dim=8, space="colour")

    def forward(self, steps):
        return self.project(steps.float().mean(dim=(1, 2, 3)) / 64 - 2)[:, None]


class Untaught(Colour):
    """Gives the same for every picture until it is trained."""

    pretrained = False

    def __init__(self, config):
        super().__init__(config)
        nn.init.zeros_(self.project.weight)


class LastBlock(Colour):
    pretrained = False

    def __init__(self, config):
        super().__init__(config)
        first, last = (
            nn.Sequential(
                nn.Linear(width, 8, bias=False), nn.BatchNorm1d(8, affine=False), nn.Tanh(), nn.BatchNorm1d(8)
            )
            for width in (3, 8)
        )
        self.project = nn.Sequential(first.requires_grad_(False), last)


class PerStep(core.TemporalHead):
    def __init__(self, config, context):
        super().__init__(config, context)
        self.score = nn.Linear(context.features.dim, len(context.labels))

    def forward(self, features, mask):
        steps = self.score(features[:, :, 0])
        return core.HeadOutput((steps * mask[..., None]).sum(1) / mask.sum(1, keepdim=True), steps)


class Gridded(PerStep):
    needs_grid = True


class Branching(PerStep):
    def forward(self, features, mask):
        """Right for every input, but a trace keeps only the lengths that it saw."""
        means = [window[: int(real.sum()), 0].mean(0) for window, real in zip(features, mask, strict=True)]
        return core.HeadOutput(self.score(torch.stack(means)))


class Squared(core.Loss):
    def forward(self, output, targets):
        return (output.window.sigmoid() - targets).square().mean()


class Quiet(core.Sink):
    pass


class ByName(core.Dataset):
    def records(self, root):
        return [core.Record(path, path.stem.partition("-")[0]) for path in core.find_videos(root)]


class Worded(Colour):
    """Takes a text to the features of a plain picture whose colour its first letters give."""

    def __init__(self, config):
        super().__init__(config)
        self.features = core.FeatureSpec(dim=8, space="colour", text_aligned=True)

    def embed_text(self, texts):
        colours = torch.tensor([list(text.encode()[:3]) for text in texts], dtype=torch.uint8)
        return self(colours[:, None, None, None])[:, 0]


class Centre(core.TemporalHead):
    """Scores the distance from the mean of normal footage."""

    learns_from = "normal footage"

    def __init__(self, config, context):
        super().__init__(config, context)
        self.register_buffer("centres", torch.zeros(len(context.labels), context.features.dim))

    def fit_with(self, trainer):
        footage = trainer.normal_footage
        self.centres[:] = sum(chunk[:, 0].sum(0) for chunk in footage.chunks(range(len(footage)))) / len(footage)

    def forward(self, features, mask):
        steps = (features[:, :, :1] - self.centres).square().sum(-1) - 0.5
        return core.HeadOutput((steps * mask[..., None]).sum(1) / mask.sum(1, keepdim=True), steps)


class WordCentres(Centre):
    learns_from = "words"

    def fit_with(self, trainer):
        self.centres[:] = trainer.embed_text(self.context.labels)
