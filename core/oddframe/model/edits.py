"""Reading what a program has done to the torch modules that a Detector gave it."""

import copy
from itertools import zip_longest

from torch import nn

from oddframe.errors import ConfigError
from oddframe.model.modules import weights_of
from oddframe.runtime.fingerprints import weights_digest
from oddframe_registry.bundle import Weights


def edited_weights(edited: nn.Module, original: nn.Module) -> Weights | None:
    """The weights of `edited`, in the types of `original`, of which it was a copy. None if they are still the same.

    The values are compared, since `tensor.data` and NumPy views change them without a trace.
    """
    for ours, theirs in zip_longest(_layout(original), _layout(edited), fillvalue="nothing"):
        if ours != theirs:
            raise ConfigError(
                f"{type(original).__name__} now has {theirs} where its recipe builds {ours}. A model follows changes "
                "to its weights alone; other layers need a setting, or a plugin of your own"
            )
    converted = copy.deepcopy(original)
    converted.load_state_dict(edited.state_dict())
    weights = weights_of(converted)
    return None if weights_digest(weights) == weights_digest(weights_of(original)) else weights


def same_weights(first: nn.Module, second: nn.Module) -> bool:
    ours, theirs = first.state_dict(), second.state_dict()
    return ours.keys() == theirs.keys() and all(own.equal(theirs[name].to(own)) for name, own in ours.items())


def _layout(module: nn.Module) -> list[str]:
    layers = [f"{name} ({type(layer).__name__})" for name, layer in module.named_modules(remove_duplicate=False)]
    return layers + sorted(f"{name} {list(tensor.shape)}" for name, tensor in module.state_dict().items())
