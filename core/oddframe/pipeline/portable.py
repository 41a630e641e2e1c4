"""A model as plain data that can be sent to a worker, which builds it again on its own device."""

import platform
from dataclasses import dataclass
from typing import Self

from oddframe.discovery.catalog import installed
from oddframe.model.extractor import FrozenExtractor
from oddframe.model.head import Head
from oddframe.pipeline.scanner import Scanner
from oddframe.types.errors import ConfigError
from oddframe.types.labels import Labels
from oddframe.types.recipe import Recipe
from oddframe_registry.bundle import Weights


@dataclass(frozen=True)
class PortableExtractor:
    recipe: Recipe
    weights: Weights
    precision: str

    @classmethod
    def of(cls, recipe: Recipe, extractor: FrozenExtractor) -> Self:
        return cls(
            recipe.model_copy(update={"extractor": extractor.part}),
            extractor.weights,
            "" if extractor.reader else extractor.precision,
        )

    @property
    def package(self) -> str:
        return installed().package("extractor", self.recipe.extractor.name)

    def on(self, device: str) -> FrozenExtractor:
        extractor = FrozenExtractor(self.recipe, self.weights, device)
        if extractor.reader is None and extractor.precision != self.precision:
            raise ConfigError(
                f"{platform.node()} would run the extractor in {extractor.precision}, and this machine in "
                f"{self.precision}; ODDFRAME_PRECISION=float32 makes all machines agree"
            )
        return extractor


@dataclass(frozen=True)
class PortableScanner:
    model: str
    extractor: PortableExtractor
    labels: Labels
    head_weights: Weights

    @classmethod
    def of(cls, scanner: Scanner) -> Self:
        extractor = PortableExtractor.of(scanner.recipe, scanner.extractor)
        return cls(scanner.model, extractor, scanner.head.labels, scanner.head.weights)

    @property
    def packages(self) -> list[str]:
        return [self.extractor.package, installed().package("head", self.extractor.recipe.head.name)]

    def on(self, device: str) -> Scanner:
        recipe, extractor = self.extractor.recipe, self.extractor.on(device)
        return Scanner(self.model, recipe, extractor, Head(recipe, extractor, self.labels, self.head_weights), {})
