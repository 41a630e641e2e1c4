"""The contract of an extractor."""

import torch

from oddframe.interfaces.extractor import Extractor, FeatureReader
from oddframe.model.modules import build_extractor
from oddframe.testing import promises
from oddframe.testing.promises import Options, require, require_same


def check_extractor(name: str, options: Options = None) -> None:
    """Shapes, determinism, independence of the batch, gradients, and a round trip through a bundle's weights."""
    recipe = promises.recipe_with("extractor", name, options)
    extractor = build_extractor(recipe, None, frozen=False)
    if not extractor.pretrained:
        promises.disturb(extractor)
    weights = promises.stored_weights(extractor) if extractor.stores_weights else {}
    loaded = build_extractor(promises.as_stored(recipe, "extractor", extractor), weights)
    require(loaded.features == extractor.features, "its `features` must be the same when it is loaded again")
    if isinstance(extractor, FeatureReader):
        return  # it takes no pixels
    require(loaded.sampling == extractor.sampling, "its `sampling` must be the same when it is loaded again")

    steps = varied_steps(extractor)
    with torch.no_grad():
        features, shape = extractor(steps), (len(steps), *extractor.features.shape)
        require(features.shape == shape, f"it must give [N, P, D], here {list(shape)}, not {list(features.shape)}")
        require(features.dtype == torch.float32, f"it must give float32, not {features.dtype}")
        require(features.isfinite().all(), "its features must be finite, for a black picture too")
        require(torch.equal(steps, varied_steps(extractor)), "it must not change the steps that it is given")
        require(not torch.equal(features[0], features[-1]), "its features must depend on the picture")
        require(torch.equal(extractor(steps), features), "it must give the same every time, in eval mode")
        require_same(extractor(steps[1:2]), features[1:2], "a step's features must not depend on the rest of the batch")
        require_same(loaded(steps), features, "it must give the same after its weights are saved and loaded")
    if not extractor.pretrained:
        promises.require_gradients(extractor.train()(steps), extractor.named_parameters())


def varied_steps(extractor: Extractor) -> torch.Tensor:
    """A bright pattern, a dim one and black. The left third of each moves down."""
    frames, height, width, colours = extractor.sampling.step_shape
    coarse = torch.rand(3, colours, height // 8 + 2, width // 8 + 2, generator=torch.Generator().manual_seed(0))
    pictures = torch.nn.functional.interpolate(coarse, (height, width), mode="bilinear").permute(0, 2, 3, 1)
    steps = pictures[:, None].repeat(1, frames, 1, 1, 1)
    for frame in range(frames):
        steps[:, frame, :, : width // 3] = pictures[:, :, : width // 3].roll(frame, dims=1)
    return (steps * torch.tensor([255, 85, 0]).view(-1, 1, 1, 1, 1)).to(torch.uint8)
