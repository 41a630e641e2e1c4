"""Building a recipe's torch modules, and moving weights in and out of them."""

import copy
import textwrap
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import zip_longest
from typing import Any

import torch
from torch import nn
from torch.nn.modules.module import (
    register_module_buffer_registration_hook,
    register_module_parameter_registration_hook,
)

from oddframe.cache.keys import weights_digest
from oddframe.discovery.catalog import installed
from oddframe.discovery.hooks import Kind
from oddframe.interfaces.extractor import Extractor, FeatureReader
from oddframe.interfaces.head import HeadContext, HeadOutput, TemporalHead
from oddframe.interfaces.loss import Loss
from oddframe.runtime.hardware import torch_thread_limit
from oddframe.types.errors import BundleError, ConfigError, PluginError
from oddframe.types.features import FeatureSpec, Sampling
from oddframe.types.labels import Labels
from oddframe.types.recipe import Part, Recipe
from oddframe_registry.bundle import Weights

_SPARE_NUMBERS = 2**25  # for layers that a constructor makes and then drops


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch inside the block, and leave the program's own random state as it was."""
    with torch.random.fork_rng(devices=range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []):
        torch.manual_seed(seed)
        yield


@contextmanager
def _no_larger_than(weights: Weights | None, component: type) -> Iterator[None]:
    """Stop a constructor whose options ask for far more than was stored, before it fills its layers with numbers."""
    if weights is None or not getattr(component, "stores_weights", True):
        yield
        return
    stored, builder = sum(values.size for values in weights.values()), threading.get_ident()
    room = 2 * stored + _SPARE_NUMBERS

    def count(module: nn.Module, name: str, tensor: torch.Tensor | None) -> None:
        nonlocal room
        if tensor is not None and threading.get_ident() == builder:
            room -= tensor.numel()
            if room < 0:
                raise BundleError(f"the recipe asks for a far larger {component.__name__} than its {stored:,} weights")

    with register_module_parameter_registration_hook(count), register_module_buffer_registration_hook(count):
        yield


def configured(kind: Kind, part: Part) -> tuple[type[Any], Any]:
    """The part's class and its checked config."""
    component = installed().component(kind, part.name)
    return component, component.Config.parse(part.options, where=kind)


@torch_thread_limit()
def build_extractor(recipe: Recipe, weights: Weights | None, *, frozen: bool = True) -> Extractor:
    """Unless it is `frozen`, its weights require a gradient where its constructor says so."""
    component, config = configured("extractor", recipe.extractor)
    # Runs that differ only in their seed share a pretrained extractor's features.
    with seeded(0 if component.pretrained else recipe.training.seed), _no_larger_than(weights, component):
        extractor: Extractor = component(config)
    needed = [] if isinstance(extractor, FeatureReader) else [("sampling", Sampling)]
    for name, expected in [*needed, ("features", FeatureSpec)]:
        if not isinstance(getattr(extractor, name, None), expected):
            raise PluginError(f"{component.__name__} must set self.{name} to a core.{expected.__name__}")
    if weights or (weights is not None and extractor.stores_weights):
        _load(extractor, weights)
    return extractor.eval().requires_grad_(False) if frozen else extractor.eval()


def hold_frozen_statistics(module: nn.Module, _: object = None) -> None:
    """Put each BatchNorm of a frozen block in evaluation mode, or training would still change what that block gives.

    A norm with no weights of its own goes with the block around it. The second argument makes this a forward pre-hook.
    """

    def visit(block: nn.Module, frozen: bool) -> None:
        if weights := list(block.parameters()):
            frozen = not any(weight.requires_grad for weight in weights)
        if frozen and getattr(block, "track_running_stats", False):
            block.training = False
        for child in block.children():
            visit(child, frozen)

    visit(module, frozen=False)


@torch_thread_limit()
def build_head(recipe: Recipe, features: FeatureSpec, labels: tuple[str, ...], weights: Weights | None) -> TemporalHead:
    component, config = configured("head", recipe.head)
    with seeded(recipe.training.seed), _no_larger_than(weights, component):
        head: TemporalHead = component(config, HeadContext(features, labels, recipe.window.steps))
    if weights is not None:
        _load(head, weights)
    _check_output(head.eval())
    return head


def _check_output(head: TemporalHead) -> None:
    steps, labels = head.context.window_steps, len(head.context.labels)
    with torch.no_grad():
        output: object = head(
            torch.ones(2, steps, *head.context.features.shape), torch.ones(2, steps, dtype=torch.bool)
        )
    if not (
        isinstance(output, HeadOutput)
        and output.window.shape == (2, labels)
        and (output.steps is None or output.steps.shape == (2, steps, labels))
        and (output.places is None or output.places.shape == (2, steps, head.context.features.shape[0], labels))
    ):
        raise PluginError(
            f"{type(head).__name__} must give a core.HeadOutput of [B, C], and any [B, L, C] and [B, L, P, C]"
        )


def build_loss(recipe: Recipe, labels: Labels) -> Loss:
    if recipe.loss is None:
        raise ConfigError(f'the head "{recipe.head.name}" needs a loss to train with, such as loss.name = "focal"')
    component, config = configured("loss", recipe.loss)
    with seeded(recipe.training.seed):
        loss: Loss = component(config, labels)
    return loss


def packages_of(recipe: Recipe) -> dict[str, str]:
    """Who supplies each of its parts."""
    found = {kind: installed().find(kind, part.name).distribution for kind, part in recipe.parts.items()}
    return {kind: package for kind, package in found.items() if package}


def weights_of(module: nn.Module) -> Weights:
    return {name: tensor.detach().cpu().numpy().copy() for name, tensor in module.state_dict().items()}


def _load(module: nn.Module, weights: Weights) -> None:
    try:
        module.load_state_dict({name: torch.tensor(values) for name, values in weights.items()})
    except RuntimeError as error:
        reason = textwrap.shorten(str(error).partition("\n")[2], 300)
        raise BundleError(f"the stored weights do not fit {type(module).__name__} as it is set: {reason}") from error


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
