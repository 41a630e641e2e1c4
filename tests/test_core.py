import ast
import inspect

import pytest

from oddframe import core, testing


def test_the_lazy_names_are_those_that_type_checkers_see():
    imports = [node for node in ast.walk(ast.parse(inspect.getsource(core))) if isinstance(node, ast.ImportFrom)]
    declared = {name.name: node.module for node in imports for name in node.names if name.asname}
    assert declared == core._MODULES
    assert all(getattr(core, name) is not None for name in core.__all__)


def test_the_public_names_are_these():
    """Removing one breaks users' programs."""
    names = """
        BagLoss Bags BundleError Calibration ComponentSpec Config ConfigError DataError Dataset Detector DownloadError
        Estimate Evaluation Event Extractor FeatureReader FeatureSpec Features Footage Frame Gap HeadContext
        HeadOutput Labels Loss ModelSpec NORMAL NormalHead NotTrainedError OddframeError PluginError Pretrained Recipe
        Record Run Sampling ScoredVideo Split Standardise StatusSpec TemporalHead TextHead Timeline TrainingReport
        Trial VideoError both_ways compare did_you_mean find_videos frame_times hookimpl load read_run read_video
        recurrent_layer take_steps
        Cut Fault FaultNotice FaultSink Notice Recording Scores Sink Skipped Source Url open_sink replacing
        Box Camera Extracted OUTPUT_MARK Trainer Watch read_cameras read_scans scan_all watch
    """
    assert core.__all__ == sorted(names.split())
    assert testing.__all__ == [
        *(f"check_{kind}" for kind in ("dataset", "extractor", "head", "loss", "model", "sink")),
        "write_clip",
    ]


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="Detecter"):
        _ = core.Detecter


def test_every_public_name_is_documented(pytestconfig):
    page = (pytestconfig.rootpath / "docs" / "python.md").read_text()
    assert [name for name in core.__all__ if f"`{name}" not in page and f"core.{name}" not in page] == []


@pytest.mark.parametrize("name", core.__all__)
def test_signatures_can_be_inspected(name):
    """`inspect.signature` evaluates annotations, and fails on a name that only type checkers import."""
    public = getattr(core, name)
    members = inspect.getmembers(public) if inspect.isclass(public) else [(name, public)]
    for _, member in members:
        if inspect.isfunction(member) or inspect.ismethod(member):
            assert isinstance(inspect.signature(member), inspect.Signature)
