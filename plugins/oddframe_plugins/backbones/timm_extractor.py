"""BiLT's first stage (section 3.2.1): a frozen timm network's pooled features for each frame.

The paper resizes frames to 800x800; the default here is the size that the network was trained at. The whole
picture is always used, with no centre crop, since an incident may be at its edge.
"""

from typing import Any, Literal

import timm
import torch
from pydantic import Field
from torch import Tensor

from oddframe import core
from oddframe_plugins.backbones.pins import GOOD_IN_INT8, PINS

# Products of smaller weights are denormal floats, which a CPU handles slowly: DenseNet-121 runs five times slower.
NEGLIGIBLE = 1e-12


class TimmExtractor(core.Extractor):
    class Config(core.Config):
        model: str = Field(description="A timm model name, with or without its weights' tag.")
        fps: float = Field(default=5.0, gt=0, le=120, description="Frames taken from each second of video.")
        size: int | None = Field(default=None, ge=32, le=2048, description="Side of the square picture.")
        keep_aspect: bool = Field(default=False, description="Add black bars instead of stretching the picture.")
        pin: core.Pretrained | None = Field(default=None, description="The weights; by default timm's own.")

    config: Config
    stores_weights = False
    precisions: tuple[Literal["float16", "int8"], ...] = ("float16",)
    precisions_on_request = ("int8",)
    mean: Tensor
    std: Tensor

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        trained = _pretrained_config(config.model)
        repo = trained.hf_hub_id
        pin = config.pin
        # A filled-in pin for another of timm's models is left over from the recipe that this one was changed from.
        if pin is None or (pin.sha256 and pin.repo != repo and pin.repo.startswith("timm/")):
            pin = PINS.get(repo, core.Pretrained(repo=repo))
        path, pin = pin.fetch()
        # With its tag, the name keeps its meaning when timm changes a default.
        model = f"{config.model.partition('.')[0]}.{trained.tag}" if trained.tag else config.model
        self.config = config.model_copy(update={"model": model, "pin": pin})

        height, width = (config.size, config.size) if config.size else trained.input_size[1:]
        resized: dict[str, Any] = {"img_size": config.size} if config.size and trained.fixed_input_size else {}
        overlay = {"file": str(path), "custom_load": False}
        try:
            self.network = timm.create_model(
                config.model, pretrained=True, pretrained_cfg_overlay=overlay, num_classes=0, **resized
            ).eval()
            with torch.no_grad():
                for tensor in self.network.state_dict().values():
                    if tensor.is_floating_point():
                        tensor.masked_fill_(tensor.abs() < NEGLIGIBLE, 0)
                _, dim = self.network(torch.zeros(1, 3, height, width)).shape
        except (AssertionError, RuntimeError, TypeError, ValueError) as error:
            raise core.ConfigError(f"{config.model} gives no pooled features at {width}x{height}: {error}") from error
        self.register_buffer("mean", 255 * torch.tensor(trained.mean).view(3, 1, 1))
        self.register_buffer("std", 255 * torch.tensor(trained.std).view(3, 1, 1))
        self.sampling = core.Sampling(
            width=width, height=height, stride_s=1 / config.fps, keep_aspect=config.keep_aspect
        )
        self.features = core.FeatureSpec(dim=dim, space=pin.repo)
        if pin.sha256 in GOOD_IN_INT8 and (height, width) == trained.input_size[1:]:
            self.precisions += ("int8",)

    def forward(self, steps: Tensor) -> Tensor:
        pictures = steps[:, 0].permute(0, 3, 1, 2).float()
        features: Tensor = self.network((pictures - self.mean) / self.std)
        return features.float()[:, None]


def _pretrained_config(name: str) -> Any:
    try:
        # A name such as `hf-hub:...` is not a model here: it would have timm fetch more than the pinned file.
        trained = timm.models.get_pretrained_cfg(name) if timm.is_model(name) and ":" not in name else None
    except RuntimeError:  # a known network with an unknown tag
        trained = None
    if trained is None or not trained.hf_hub_id:
        hint = core.did_you_mean(name, timm.list_pretrained() if "." in name else timm.list_models())
        raise core.ConfigError(f'timm has no pretrained model named "{name}" on the Hugging Face Hub.{hint}')
    return trained
