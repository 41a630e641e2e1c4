"""oddframe's public names. Plugins and programs import this module and no other.

Each name is imported when it is first used, so that listing plugins or scanning with cached graphs loads no torch.
"""

import importlib
import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from oddframe.api import Detector as Detector
    from oddframe.api import load as load
    from oddframe.api import scan_all as scan_all
    from oddframe.api import watch as watch
    from oddframe.data.extraction import Extracted as Extracted
    from oddframe.discovery.hooks import ComponentSpec as ComponentSpec
    from oddframe.discovery.hooks import ModelSpec as ModelSpec
    from oddframe.discovery.hooks import StatusSpec as StatusSpec
    from oddframe.discovery.hooks import hookimpl as hookimpl
    from oddframe.evaluation.evaluation import Evaluation as Evaluation
    from oddframe.evaluation.metrics import ScoredVideo as ScoredVideo
    from oddframe.evaluation.run_files import read_run as read_run
    from oddframe.evaluation.runs import Estimate as Estimate
    from oddframe.evaluation.runs import Run as Run
    from oddframe.evaluation.runs import Trial as Trial
    from oddframe.evaluation.runs import compare as compare
    from oddframe.evaluation.thresholds import Calibration as Calibration
    from oddframe.interfaces.dataset import Dataset as Dataset
    from oddframe.interfaces.dataset import Record as Record
    from oddframe.interfaces.dataset import Split as Split
    from oddframe.interfaces.extractor import Extractor as Extractor
    from oddframe.interfaces.extractor import FeatureReader as FeatureReader
    from oddframe.interfaces.head import Footage as Footage
    from oddframe.interfaces.head import HeadContext as HeadContext
    from oddframe.interfaces.head import HeadOutput as HeadOutput
    from oddframe.interfaces.head import NormalHead as NormalHead
    from oddframe.interfaces.head import TemporalHead as TemporalHead
    from oddframe.interfaces.head import TextHead as TextHead
    from oddframe.interfaces.head import Trainer as Trainer
    from oddframe.interfaces.layers import Standardise as Standardise
    from oddframe.interfaces.layers import both_ways as both_ways
    from oddframe.interfaces.layers import recurrent_layer as recurrent_layer
    from oddframe.interfaces.layers import take_steps as take_steps
    from oddframe.interfaces.loss import BagLoss as BagLoss
    from oddframe.interfaces.loss import Bags as Bags
    from oddframe.interfaces.loss import Loss as Loss
    from oddframe.interfaces.sink import FaultSink as FaultSink
    from oddframe.interfaces.sink import Sink as Sink
    from oddframe.pipeline.delivery import open_sink as open_sink
    from oddframe.pipeline.live.cameras import Camera as Camera
    from oddframe.pipeline.live.cameras import read_cameras as read_cameras
    from oddframe.pipeline.live.watch import Watch as Watch
    from oddframe.pipeline.results import read_scans as read_scans
    from oddframe.training.fitting import TrainingReport as TrainingReport
    from oddframe.types.config import Config as Config
    from oddframe.types.errors import BundleError as BundleError
    from oddframe.types.errors import ConfigError as ConfigError
    from oddframe.types.errors import DataError as DataError
    from oddframe.types.errors import DownloadError as DownloadError
    from oddframe.types.errors import NotTrainedError as NotTrainedError
    from oddframe.types.errors import OddframeError as OddframeError
    from oddframe.types.errors import PluginError as PluginError
    from oddframe.types.errors import VideoError as VideoError
    from oddframe.types.errors import did_you_mean as did_you_mean
    from oddframe.types.events import Event as Event
    from oddframe.types.events import Scores as Scores
    from oddframe.types.features import Features as Features
    from oddframe.types.features import FeatureSpec as FeatureSpec
    from oddframe.types.features import Sampling as Sampling
    from oddframe.types.frames import Box as Box
    from oddframe.types.frames import Frame as Frame
    from oddframe.types.frames import Gap as Gap
    from oddframe.types.frames import Skipped as Skipped
    from oddframe.types.labels import NORMAL as NORMAL
    from oddframe.types.labels import Labels as Labels
    from oddframe.types.notices import Cut as Cut
    from oddframe.types.notices import Fault as Fault
    from oddframe.types.notices import FaultNotice as FaultNotice
    from oddframe.types.notices import Notice as Notice
    from oddframe.types.notices import Recording as Recording
    from oddframe.types.notices import Source as Source
    from oddframe.types.recipe import Recipe as Recipe
    from oddframe.types.timeline import Timeline as Timeline
    from oddframe.types.urls import Url as Url
    from oddframe.video.finder import OUTPUT_MARK as OUTPUT_MARK
    from oddframe.video.finder import find_videos as find_videos
    from oddframe.video.inputs import frame_times as frame_times
    from oddframe.video.inputs import read_video as read_video
    from oddframe_registry.files import replacing as replacing
    from oddframe_registry.pretrained import Pretrained as Pretrained
else:
    # The list above is the only one. With Python 3.15, its lines become `lazy from`, and this part goes.
    _LINES = re.findall(r"^    from (\S+) import (\w+) as ", __loader__.get_source(__name__), re.MULTILINE)
    _MODULES = {name: module for module, name in _LINES}
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(_MODULES[name]), name)

    def __dir__() -> list[str]:
        return __all__
