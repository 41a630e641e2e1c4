"""oddframe's public names. Plugins and programs import this module and no other.

Each name is imported when it is first used, so that listing plugins or scanning with cached graphs loads no torch.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from oddframe.detection.calibrating import Calibration as Calibration
    from oddframe.detection.delivering import open_sink as open_sink
    from oddframe.detection.events import Event as Event
    from oddframe.detection.timeline import Timeline as Timeline
    from oddframe.detection.windows import Scores as Scores
    from oddframe.discovery.hooks import ComponentSpec as ComponentSpec
    from oddframe.discovery.hooks import ModelSpec as ModelSpec
    from oddframe.discovery.hooks import StatusSpec as StatusSpec
    from oddframe.discovery.hooks import hookimpl as hookimpl
    from oddframe.errors import BundleError as BundleError
    from oddframe.errors import ConfigError as ConfigError
    from oddframe.errors import DataError as DataError
    from oddframe.errors import DownloadError as DownloadError
    from oddframe.errors import NotTrainedError as NotTrainedError
    from oddframe.errors import OddframeError as OddframeError
    from oddframe.errors import PluginError as PluginError
    from oddframe.errors import VideoError as VideoError
    from oddframe.evaluation.metrics import Evaluation as Evaluation
    from oddframe.evaluation.run_files import read_run as read_run
    from oddframe.evaluation.runs import Estimate as Estimate
    from oddframe.evaluation.runs import Run as Run
    from oddframe.evaluation.runs import Trial as Trial
    from oddframe.evaluation.runs import compare as compare
    from oddframe.evaluation.scored import ScoredVideo as ScoredVideo
    from oddframe.interfaces.config import Config as Config
    from oddframe.interfaces.dataset import NORMAL as NORMAL
    from oddframe.interfaces.dataset import Dataset as Dataset
    from oddframe.interfaces.dataset import Record as Record
    from oddframe.interfaces.dataset import Split as Split
    from oddframe.interfaces.extractor import Extractor as Extractor
    from oddframe.interfaces.extractor import FeatureReader as FeatureReader
    from oddframe.interfaces.faults import Fault as Fault
    from oddframe.interfaces.faults import FaultNotice as FaultNotice
    from oddframe.interfaces.faults import FaultSink as FaultSink
    from oddframe.interfaces.features import Features as Features
    from oddframe.interfaces.features import FeatureSpec as FeatureSpec
    from oddframe.interfaces.features import Sampling as Sampling
    from oddframe.interfaces.head import Footage as Footage
    from oddframe.interfaces.head import HeadContext as HeadContext
    from oddframe.interfaces.head import HeadOutput as HeadOutput
    from oddframe.interfaces.head import NormalHead as NormalHead
    from oddframe.interfaces.head import TemporalHead as TemporalHead
    from oddframe.interfaces.head import TextHead as TextHead
    from oddframe.interfaces.labels import Labels as Labels
    from oddframe.interfaces.layers import Standardise as Standardise
    from oddframe.interfaces.layers import both_ways as both_ways
    from oddframe.interfaces.layers import recurrent_layer as recurrent_layer
    from oddframe.interfaces.layers import take_steps as take_steps
    from oddframe.interfaces.loss import BagLoss as BagLoss
    from oddframe.interfaces.loss import Bags as Bags
    from oddframe.interfaces.loss import Loss as Loss
    from oddframe.interfaces.recording import Cut as Cut
    from oddframe.interfaces.recording import Recording as Recording
    from oddframe.interfaces.sink import Notice as Notice
    from oddframe.interfaces.sink import Sink as Sink
    from oddframe.interfaces.sink import Source as Source
    from oddframe.live.cameras import Camera as Camera
    from oddframe.live.cameras import read_cameras as read_cameras
    from oddframe.live.watch import Watch as Watch
    from oddframe.model.detector import Detector as Detector
    from oddframe.model.loading import load as load
    from oddframe.recipe import Recipe as Recipe
    from oddframe.runtime.cache import replacing as replacing
    from oddframe.storage.results import read_scans as read_scans
    from oddframe.suggestions import did_you_mean as did_you_mean
    from oddframe.training.extracting import Extracted as Extracted
    from oddframe.training.fitting import TrainingReport as TrainingReport
    from oddframe.urls import Url as Url
    from oddframe.video.frames import Frame as Frame
    from oddframe.video.frames import Gap as Gap
    from oddframe.video.frames import Skipped as Skipped
    from oddframe.video.listing import OUTPUT_MARK as OUTPUT_MARK
    from oddframe.video.listing import find_videos as find_videos
    from oddframe.video.reading import frame_times as frame_times
    from oddframe.video.reading import read_video as read_video
    from oddframe_registry.pretrained import Pretrained as Pretrained
else:
    _NAMES = {
        "oddframe.detection.calibrating": "Calibration",
        "oddframe.detection.delivering": "open_sink",
        "oddframe.model.detector": "Detector",
        "oddframe.detection.events": "Event",
        "oddframe.model.loading": "load",
        "oddframe.detection.timeline": "Timeline",
        "oddframe.detection.windows": "Scores",
        "oddframe.discovery.hooks": "ComponentSpec ModelSpec StatusSpec hookimpl",
        "oddframe.errors": "BundleError ConfigError DataError DownloadError NotTrainedError OddframeError "
        "PluginError VideoError",
        "oddframe.evaluation.metrics": "Evaluation",
        "oddframe.evaluation.run_files": "read_run",
        "oddframe.evaluation.runs": "Estimate Run Trial compare",
        "oddframe.evaluation.scored": "ScoredVideo",
        "oddframe.interfaces.config": "Config",
        "oddframe.interfaces.dataset": "Dataset NORMAL Record Split",
        "oddframe.interfaces.extractor": "Extractor FeatureReader",
        "oddframe.interfaces.faults": "Fault FaultNotice FaultSink",
        "oddframe.interfaces.features": "FeatureSpec Features Sampling",
        "oddframe.interfaces.head": "Footage HeadContext HeadOutput NormalHead TemporalHead TextHead",
        "oddframe.interfaces.labels": "Labels",
        "oddframe.interfaces.layers": "Standardise both_ways recurrent_layer take_steps",
        "oddframe.interfaces.loss": "BagLoss Bags Loss",
        "oddframe.interfaces.recording": "Cut Recording",
        "oddframe.interfaces.sink": "Notice Sink Source",
        "oddframe.live.cameras": "Camera read_cameras",
        "oddframe.live.watch": "Watch",
        "oddframe.recipe": "Recipe",
        "oddframe.runtime.cache": "replacing",
        "oddframe.storage.results": "read_scans",
        "oddframe.training.extracting": "Extracted",
        "oddframe.suggestions": "did_you_mean",
        "oddframe.training.fitting": "TrainingReport",
        "oddframe.urls": "Url",
        "oddframe.video.frames": "Frame Gap Skipped",
        "oddframe.video.listing": "OUTPUT_MARK find_videos",
        "oddframe.video.reading": "frame_times read_video",
        "oddframe_registry.pretrained": "Pretrained",
    }
    _MODULES = {name: module for module, names in _NAMES.items() for name in names.split()}
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(_MODULES[name]), name)

    def __dir__() -> list[str]:
        return __all__
