import random
import traceback

import pytest

from oddframe import core
from oddframe.pipeline.live.cameras import by_name

SITE = """
[[camera]]
name = "gate"
url = "rtsp://admin:hunter2@127.0.0.1/1"
threshold = 0.8
ignore = [[0, 0, 0.4, 0.1]]

[[camera]]
url = "webcam://0"
"""


@pytest.fixture
def read(tmp_path):
    def written(text, encoding="utf-8"):
        (tmp_path / "site.toml").write_text(text, encoding)
        return core.read_cameras(tmp_path / "site.toml")

    return written


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_each_camera_has_its_own_settings(read, encoding):
    found = {name: (each.threshold, each.ignore) for name, each in by_name(read(SITE, encoding)).items()}
    assert found == {"gate": (0.8, ((0, 0, 0.4, 0.1),)), "webcam://0": (None, ())}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("threshold", "treshold", 'camera 1: "treshold" is an unknown key. Did you mean "threshold"'),
        ("[[camera]]", "[[cameras]]", 'Did you mean "camera"'),
        ("0.8", "80", "threshold = 80"),
        ("0.8", "true", "threshold = True"),
        ("0.4", "400", "is not a region"),
        ('/1"', "/1", "not valid TOML.*line 4"),
        ('url = "webcam://0"', "", "camera 2: it needs one address"),
        ('url = "webcam://0"', 'url = ["rtsp://a:hunter2@b"]', "camera 2: it needs one address"),
        ('url = "webcam://0"', '"rtsp://a:hunter2@b" = 1', "one of its keys is unknown"),
        ('url = "webcam://0"', '["rtsp://a:hunter2@b"]\n["rtsp://a:hunter2@b"]', "not valid TOML"),
        ("127.0.0.1", "127.0.0.1:55x", "has no valid host and port"),
        ("127.0.0.1", "127.0.0.1:70000", "has no valid host and port"),
        ("@127.0.0.1", "@cam:1#x@127.0.0.1", "can be read in two ways"),
        ("hunter2", "hunter2" * 20, "too long for RTSP"),
        ("0.8", '"admin:hunter2@127.0.0.1/1"', "threshold = "),
        ("threshold = 0.8", 'ca_file = "absent.pem"', "cannot be read: No such file"),
        ("threshold = 0.8", 'ca_file = "site.toml"', "holds no certificate"),
        ("127.0.0.1", "${NO_SUCH_HOST}", "needs the environment variable NO_SUCH_HOST"),
    ],
)
def test_a_mistake_is_named_and_no_password_with_it(read, old, new, message):
    with pytest.raises(core.ConfigError, match=message) as caught:
        read(SITE.replace(old, new))
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


def test_a_mangled_file_is_read_or_refused(read):
    rng, refused = random.Random(0), 0
    for _ in range(300):
        at = rng.choice([*range(SITE.index("rtsp")), *range(SITE.index("/1"), len(SITE))])
        try:
            shown = repr(read(SITE[:at] + rng.choice("\"'[]=\n#.,1\\ ") + SITE[at + rng.randint(0, 2) :]))
        except core.ConfigError as error:
            shown, refused = str(error), refused + 1
        assert "hunter2" not in shown
    assert 100 < refused < 300


def test_names_tell_cameras_apart():
    assert list(by_name(["rtsp://a:1@cam/x", "rtsp://b:2@cam/x"])) == ["rtsp://***@cam/x", "rtsp://***@cam/x (2)"]
    assert core.Camera("webcam://0", name="admin:hunter2@cam/x").name == "***@cam/x"
    with pytest.raises(core.ConfigError, match='two cameras are named "gate"'):
        by_name([core.Camera(f"rtsp://cam/{number}", name="gate") for number in (1, 2)])
