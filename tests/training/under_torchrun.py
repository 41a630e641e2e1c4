"""A user's script, which test_torchrun.py runs under torchrun. Each process leaves what became of each case in a file.

Starting torch takes seconds, so one launch goes through all the cases. That also shows that one `fit` can follow
another, even one that failed.
"""

import os
import pickle
import sys
from pathlib import Path
from unittest.mock import patch

import torch
from torch import nn
from toy_plugin.parts import PerStep

from oddframe import core
from oddframe.data import feature_cache

SHORT = {"training.epochs": 2, "training.keep": "last", "training.batch_size": 7, "training.learning_rate": 0.001}
PATIENT = {"training.keep": "best", "training.epochs": 30, "training.patience": 1, "training.learning_rate": 0.03}
BAGS = {"window.steps": 2, "training.bag_steps": 4}  # so a bag's windows are chosen by passes with no gradient
# A window holds any whole clip, and there is no dropout and no statistic of the batch. Sharding then changes nothing.
PLAIN = {"head.name": "per-step", "window.steps": 16}
AS_IN_ONE_PROCESS = {
    "uneven-shards": ("toy", PLAIN),
    "uneven-pairs": ("toy", PLAIN | {"loss.name": "top-k", "training.batch_size": 6}),
    "too-few-to-shard": ("toy", PLAIN | {"training.batch_size": 1}),
    "one-pair": ("toy", PLAIN | {"loss.name": "ranking", "training.batch_size": 2}),
    "normal-head": ("cctv-normal", {"head.size": 16}),
}
MODELS = AS_IN_ONE_PROCESS | {
    "dropout": ("toy", {"window.steps": 8}),
    "standardised-bags": ("toy", {"head.name": "scorer", "head.widths": [8], "loss.name": "ranking"} | BAGS),
    "batchnorm": ("cctv-fast", {"window.steps": 16}),
    "augmented-pixels": ("toy", {"extractor.name": "untaught", "loss.name": "top-k"} | BAGS),
    "frozen-block": ("toy", {"extractor.name": "last-block", "head.name": "per-step"}),
    "unused-weights": ("toy", {"head.name": "per-step", "training.batch_size": 2, "window.steps": 9}),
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


def named(name, data):
    with with_a_branch():
        return trained(*MODELS[name], data)


def cases(rank, data, root):
    def own_cache(name):
        return patch.dict(os.environ, ODDFRAME_CACHE=str(root / name))

    def decoded(cache):
        written = feature_cache.FeatureCache.written
        with own_cache(cache), patch.object(feature_cache.FeatureCache, "written", autospec=True) as spy:
            spy.side_effect = written
            trained("toy", {"training.epochs": 1}, data)
        return spy.call_count

    def interrupt(stage, done):
        if stage == "training" and done > 0.6:
            raise KeyboardInterrupt

    def interrupted():
        with own_cache(f"machine-{rank}"):
            trained(*MODELS["dropout"], data, progress=interrupt)

    def resumed():
        shares = []
        with own_cache(f"machine-{1 - rank}"):  # the checkpoint is now with the second process
            result = trained(*MODELS["dropout"], data, progress=lambda *report: shares.append(report))
        return result, [done for stage, done in shares if stage == "training"]

    def shards():
        seen = []

        def forward(self, features, mask, forward=PerStep.forward):
            if self.training:
                seen.append((len(features), torch.rand(()).item()))
            return forward(self, features, mask)

        with patch.object(PerStep, "forward", forward):
            trained("toy", PLAIN, data)
        return seen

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
    yield from ((name, lambda name=name: named(name, data)) for name in MODELS)
    yield "shards", shards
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
    yield "broken-in-own-group", lambda: broken(backward=True)
    yield "own-group", lambda: (named("dropout", data), torch.distributed.barrier())[0]
    torch.distributed.destroy_process_group()


def experiment(data, out):
    run = core.load("toy", settings=SHORT | PLAIN, device="cpu").experiment(data, folds=2, out=out)
    return [evaluation.scores for evaluation in run.evaluations]


if __name__ == "__main__":
    rank, (data, root), outcomes = int(os.environ["RANK"]), map(Path, sys.argv[1:]), {}
    for name, case in cases(rank, data, root):
        try:
            outcomes[name] = case()
        except (core.OddframeError, MemoryError, KeyboardInterrupt) as error:
            outcomes[name] = error
    (root / f"{rank}.pickle").write_bytes(pickle.dumps(outcomes))
