"""A recipe: the typed description of one model."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from oddframe.types.config import Config, read_toml
from oddframe.types.errors import ConfigError

LearnsFrom = Literal["labelled data", "normal footage", "words"]


class Part(Config):
    """A component's name, and beside it the options that the component's own config will check."""

    model_config = ConfigDict(extra="allow")

    name: str

    def as_built(self, config: Config) -> Self:
        """With the options that its component ended up with: defaults filled in, and pretrained weights pinned."""
        return type(self)(name=self.name, **config.model_dump(mode="json"))

    @property
    def options(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


class WindowConfig(Config):
    steps: int = Field(default=10, ge=1, le=1024, description="Steps that the head sees at once.")
    hop: int = Field(default=2, ge=1, description="Steps from one window to the next.")

    @model_validator(mode="after")
    def _windows_leave_nothing_out(self) -> Self:
        if self.hop > self.steps:
            raise ValueError(f"a hop of {self.hop} is longer than the window of {self.steps} steps")
        return self


class EventConfig(Config):
    merge_s: float = Field(default=1.0, ge=0, description="Events of one label this close together become one.")
    hysteresis: float = Field(
        default=0.8, gt=0, le=1, description="An event spans scores down to this x its threshold."
    )
    min_s: float = Field(default=0.5, ge=0, description="Shorter events are dropped.")


class LabelConfig(Config):
    exclusive: bool = Field(default=False, description="One class at a time, by softmax; else a sigmoid for each.")


class AugmentConfig(Config):
    """Random changes to the pixels, which apply only while an extractor is trained."""

    crop: float = Field(default=0.5, gt=0, le=1, description="The least share of the picture's area that is kept.")
    flip: bool = Field(default=True, description="Mirror half of the windows.")
    colour: float = Field(default=0.2, ge=0, lt=1, description="The largest change of contrast and of brightness.")


class TrainingConfig(Config):
    seed: int = Field(default=0, ge=0, lt=2**32, description="Decides the split, the first weights and the order.")
    validation: float = Field(default=0.2, gt=0, lt=1, description="Share of the data that picks the checkpoint.")
    test: float = Field(default=0.0, ge=0, lt=1, description="Share of the data kept out, and measured at the end.")
    epochs: int = Field(default=30, ge=1)
    patience: int = Field(default=10, ge=1, description="Stop after this many epochs with no better checkpoint.")
    batch_size: int = Field(default=32, ge=1)
    learning_rate: float = Field(default=3e-4, gt=0, description="For AdamW.")
    weight_decay: float = Field(default=0.05, ge=0, description="For AdamW.")
    schedule: Literal["constant", "cosine"] = Field(default="constant", description="Cosine begins with a warm-up.")
    keep: Literal["best", "last"] = Field(default="best", description="Which epoch; best is judged on validation.")
    threshold: float | None = Field(default=None, ge=0, le=1, description="By default it is chosen on validation.")
    end_to_end: bool | None = Field(default=None, description="Train the extractor too; by default unless pretrained.")
    fine_tune: bool = Field(default=False, description="Start from the model's trained head, if it has one.")
    mixed_precision: bool | None = Field(default=None, description="For a trained extractor; by default on a GPU.")
    bag_steps: int | None = Field(default=None, ge=1, description="The most steps of one clip that a bag loss sees.")

    @model_validator(mode="after")
    def _something_is_left_to_train_on(self) -> Self:
        if self.validation + self.test >= 1:
            raise ValueError("validation and test leave nothing to train on")
        return self


class Recipe(Config):
    extractor: Part
    head: Part
    loss: Part | None = Field(default=None, description="None for a head that is not trained by gradients.")
    labels: LabelConfig = LabelConfig()
    window: WindowConfig = WindowConfig()
    events: EventConfig = EventConfig()
    training: TrainingConfig = TrainingConfig()
    augment: AugmentConfig = AugmentConfig()

    @classmethod
    def read(cls, path: Path) -> Self:
        document = read_toml(path, what="A model is a name, a bundle's folder or a recipe, and a recipe")
        try:
            return cls.parse(document)
        except ConfigError as error:
            raise ConfigError(f"{path}: {error}") from error

    @property
    def parts(self) -> dict[Literal["extractor", "head", "loss"], Part]:
        return {"extractor": self.extractor, "head": self.head, **({"loss": self.loss} if self.loss else {})}

    def changed(self, settings: Mapping[str, Any]) -> Self:
        """A copy with settings such as `{"head.dropout": 0.3}`. Naming another component drops the old options."""
        sections = {name: section or {} for name, section in self.model_dump().items()}
        for key, value in sorted(settings.items(), key=lambda setting: not setting[0].endswith(".name")):
            section, _, option = key.partition(".")
            if not option:
                raise ConfigError(f'"{key}" is not a setting; write SECTION.OPTION, such as head.dropout')
            if option == "name" and sections.get(section, {}).get("name", value) != value:
                sections[section] = {}
            sections.setdefault(section, {})[option] = value
        return self.parse(sections | {"loss": sections["loss"] or None})
