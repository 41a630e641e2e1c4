import pytest

from oddframe import core
from oddframe_registry.bundle import check_destination, read_bundle


@pytest.mark.parametrize("below", ["", "model"])
def test_a_destination_that_cannot_be_read_is_refused_before_any_training(tmp_path, below):
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(core.BundleError, match="cannot write"):
        check_destination(tmp_path / "loop" / below, overwrite=True)


def test_a_manifest_that_cannot_be_read_is_not_called_absent(tmp_path):
    (tmp_path / "manifest.json").symlink_to("manifest.json")
    with pytest.raises(core.BundleError, match=r"manifest\.json could not be read"):
        read_bundle(tmp_path)
