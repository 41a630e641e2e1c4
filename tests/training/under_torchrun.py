"""A user's script, which test_torchrun.py runs under torchrun. Each process leaves what became of each case in a file.

Starting torch takes seconds, so one launch goes through all the cases. That also shows that a team can follow another,
even one that failed.
"""

import os
import pickle
import sys
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import torch
from torch import nn
from toy_plugin.parts import PerStep

from oddframe import core
from oddframe.data import feature_cache
from oddframe.training.torchrun import distributed_context
from oddframe.training.whole_batch import WholeBatch

SHORT = {"training.epochs": 2, "training.keep": "last", "training.batch_size": 7, "training.learning_rate": 0.001}
PATIENT = {"training.keep": "best", "training.epochs": 30, "training.patience": 1, "training.learning_rate": 0.03}
BAGS = {"window.steps": 2, "training.bag_steps": 4}  # so a bag's windows are chosen by passes with no gradient
MATCHES = {
    "dropout": ("toy", {"window.steps": 8}),
    "pairs-of-bags": ("toy", {"head.name": "scorer", "head.widths": [8], "loss.name": "ranking"} | BAGS),
    "too-few-to-share": ("toy", {"head.name": "linear", "training.batch_size": 1}),
    "batchnorm": ("cctv-fast", {"window.steps": 16}),
    "augmented-pixels": ("toy", {"extractor.name": "untaught", "loss.name": "top-k"} | BAGS),
    "frozen-block": ("toy", {"extractor.name": "last-block", "head.name": "per-step"}),
    "unused-weights": ("toy", {"head.name": "per-step", "training.batch_size": 2, "window.steps": 9}),
    "normal-head": ("cctv-normal", {"head.size": 16}),
}


def with_a_branch(build=PerStep.__init__, forward=PerStep.forward):
    """Gives the toy head a weight that only short windows use, and one that none does."""

    def built(self, *given):
        build(self, *given)
        self.rare, self.idle = (nn.Parameter(torch.ones(())) for _ in range(2))

    def branching(self, features, mask):
        if (short := ~mask[:, -1]).any():
            features = torch.where(short[:, None, None, None], self.rare * features, features)
        return forward(self, features, mask)

    return patch.multiple(PerStep, __init__=built, forward=branching)


def trained(model, settings, data, **options):
    detector = core.load(model, settings=SHORT | settings, device="cpu")
    report = detector.fit(data, **options)
    weights = {**detector.head.state_dict(), **detector.extractor.state_dict()}
    return {"weights": weights, "scores": report.validation.scores, "epochs": (report.best_epoch, report.epochs)}


def match(name, data):
    with with_a_branch():
        return trained(*MATCHES[name], data)


class Mixed(nn.Module):
    """Every kind of layer that depends on the batch, and a loss that is no mean over it."""

    def __init__(self):
        super().__init__()
        self.maps = nn.Sequential(nn.Conv3d(2, 4, 1), nn.BatchNorm3d(4), nn.Dropout3d(0.3), nn.Flatten())
        self.rows = nn.Sequential(nn.Linear(32, 3), nn.BatchNorm1d(3, affine=False, momentum=None), nn.Dropout(0.3))
        self.standardise, self.drop, self.scale = core.Standardise(3), nn.Dropout(0.3), nn.Parameter(torch.ones(()))

    def forward(self, pixels, lengths, team):
        whole = team and WholeBatch(team, lengths)
        own = whole.own if whole else slice(None)
        mask = torch.arange(3) < torch.tensor(lengths[own])[:, None]
        with whole or nullcontext():
            rows = self.rows(self.maps(pixels[own][mask]))
            steps = self.drop(self.standardise(rows.new_zeros(*mask.shape, 3).index_put((mask,), rows), mask))
        output = core.HeadOutput(steps.mean(dim=1), steps)
        output = whole.gathered(output) if whole else output
        return (self.scale * output.window).logsumexp(dim=0).sum() + output.steps.diff(dim=0).square().sum()


def one_step(shared):
    torch.manual_seed(0)
    module, pixels = Mixed().double(), 5 + torch.randn(5, 3, 2, 2, 2, 2, dtype=torch.float64)
    with distributed_context("cpu") as team:
        weights, run = dict(module.named_parameters()), team.parallel(module) if shared else module
        run(pixels, [1, 3, 2, 3, 1], shared and team).backward()
    return {name: weight.grad for name, weight in weights.items()} | dict(module.named_buffers())


def cases(rank, data, root):
    def own_cache(name):
        return patch.dict(os.environ, ODDFRAME_CACHE=str(root / name))

    def decoded(cache):
        store = feature_cache.FeatureCache._store
        with own_cache(cache), patch.object(feature_cache.FeatureCache, "_store", autospec=True) as spy:
            spy.side_effect = store
            trained("toy", {"training.epochs": 1}, data)
        return spy.call_count

    def interrupt(stage, done):
        if stage == "training" and done > 0.6:
            raise KeyboardInterrupt

    def interrupted():
        with own_cache(f"machine-{rank}"):
            trained(*MATCHES["dropout"], data, progress=interrupt)

    def resumed():
        shares = []
        with own_cache(f"machine-{1 - rank}"):  # the checkpoint is now with the second process
            result = trained(*MATCHES["dropout"], data, progress=lambda *report: shares.append(report))
        return result, [done for stage, done in shares if stage == "training"]

    def broken(backward):
        def fail(*_):
            raise MemoryError("no room")

        def forward(self, features, mask, forward=PerStep.forward):
            output = forward(self, features, mask)
            if rank == 1 and self.training:
                output.window.register_hook(fail) if backward else fail()
            return output

        with patch.object(PerStep, "forward", forward):
            trained("toy", {"head.name": "per-step"}, data)

    records = [core.Record(path, path.parent.name) for path in core.find_videos(data)]
    yield from ((name, lambda name=name: match(name, data)) for name in MATCHES)
    yield "one-step", lambda: one_step(shared=True)
    yield "patience", lambda: trained("toy", PATIENT, data)
    yield "one-cache", lambda: decoded("shared")
    yield "two-caches", lambda: decoded(f"own-{rank}")
    yield "interrupted", interrupted
    yield "resumed", resumed
    yield "broken-forward", lambda: broken(backward=False)
    yield "broken-backward", lambda: broken(backward=True)
    yield "missing-data", lambda: trained("toy", {}, root / "nowhere" if rank else data)
    yield "other-data", lambda: trained("toy", {}, records[rank:])
    yield "other-recipe", lambda: trained("toy", {"training.seed": rank}, data)
    yield "saved", lambda: trained("toy", {}, data, out=root / f"model-{rank}", run=root / f"run-{rank}")
    yield "existing", lambda: trained("toy", {}, data, out=root / f"model-{rank}")
    for name in ("experiment", "experiment-again"):
        yield name, lambda: experiment(data, root / f"experiment-{rank}")
    yield "evaluated", lambda: core.load(root / "model-0").evaluate(data, out=root / "evaluation").figures
    torch.distributed.init_process_group("gloo")
    yield "own-group", lambda: (match("dropout", data), torch.distributed.barrier())[0]
    torch.distributed.destroy_process_group()


def experiment(data, out):
    run = core.load("toy", settings=SHORT, device="cpu").experiment(data, folds=2, out=out)
    return [evaluation.scores for evaluation in run.evaluations]


if __name__ == "__main__":
    rank, (data, root), outcomes = int(os.environ["RANK"]), map(Path, sys.argv[1:]), {}
    for name, case in cases(rank, data, root):
        try:
            outcomes[name] = case()
        except (core.OddframeError, MemoryError, KeyboardInterrupt) as error:
            outcomes[name] = error
    (root / f"{rank}.pickle").write_bytes(pickle.dumps(outcomes))
