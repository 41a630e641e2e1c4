"""What is not a video gets an error that names the cause, and opens nothing else."""

import os
import socket
import wave

import pytest
from PIL import Image

from footage import plain, read_all, textured, write_video
from oddframe import core
from oddframe.video import container


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"Minutes of the meeting\n" * 50, "not a video"),
        (bytes(5000), "not a video"),
        (b"ffconcat version 1.0\nfile real.ts\n", "concat script"),
        (b"file 'real.ts'\n", "concat script"),
        (b"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nreal.ts\n#EXT-X-ENDLIST\n", "playlist"),
    ],
)
@pytest.mark.parametrize("name", ["a.mp4", "a.m3u8", "a.txt"])
def test_the_error_names_the_cause(tmp_path, content, cause, name):
    write_video(tmp_path / "real.ts", textured(5))
    (tmp_path / name).write_bytes(content)
    with pytest.raises(core.VideoError, match=cause):
        read_all(tmp_path / name)


@pytest.mark.parametrize("name", ["a.m3u8", "a.mp4"])
def test_a_playlist_makes_no_connection(tmp_path, name):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"
        (tmp_path / name).write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{url}\n#EXT-X-ENDLIST\n")
        with pytest.raises(core.VideoError, match="playlist"):
            read_all(tmp_path / name)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_recording_that_was_never_closed(tmp_path):
    path = write_video(tmp_path / "a.mp4", textured(20))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(core.VideoError, match="index is missing"):
        read_all(path)


def test_sound_alone(tmp_path):
    with wave.open(str(tmp_path / "a.mp4"), "w") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(1000))
    with pytest.raises(core.VideoError, match="not a video"):
        read_all(tmp_path / "a.mp4")


@pytest.mark.parametrize(("name", "kind"), [("a.png", "PNG"), ("a.jpg", "JPEG"), ("a.mp4", "PNG"), ("a.mp4", "JPEG")])
def test_a_still_picture(tmp_path, name, kind):
    Image.fromarray(plain(0)).save(tmp_path / name, kind)
    with pytest.raises(core.VideoError, match="still picture"):
        read_all(tmp_path / name)


def test_a_missing_file_a_pipe_and_an_empty_folder(tmp_path):
    os.mkfifo(tmp_path / "pipe.mp4")
    (tmp_path / "empty").mkdir()
    for name, cause in [
        ("absent.mp4", "no such file"),
        ("pipe.mp4", "not a regular file"),
        ("empty", "no videos or frames"),
    ]:
        with pytest.raises(core.VideoError, match=cause):
            read_all(tmp_path / name)


def test_a_picture_above_the_limit(tmp_path):
    (tmp_path / "a.y4m").write_bytes(b"YUV4MPEG2 W10000 H8000 F25:1 C420\nFRAME\n" + bytes(100))
    assert container.MAX_PIXELS < 10000 * 8000
    with pytest.raises(core.VideoError, match="8192x8192"):
        read_all(tmp_path / "a.y4m")


def test_frames_above_the_limit(tmp_path):
    Image.new("1", (10000, 8000)).save(tmp_path / "0.png")
    with pytest.raises(core.VideoError, match="8192x8192"):
        read_all(tmp_path)


@pytest.mark.parametrize("fps", [0, -1, float("nan"), 1e9])
def test_an_impossible_rate(fps):
    with pytest.raises(core.ConfigError, match="fps"):
        core.read_video("a.h264", fps=fps)
