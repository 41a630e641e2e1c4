from concurrent.futures import ThreadPoolExecutor

import av
import numpy as np
import pytest

from footage import read_all, textured, write_video
from oddframe import core
from oddframe.video.clips.recent import RecentPackets
from sources import Camera


def video(path, width=96, **options):
    return write_video(path, textured(60, width=width, height=64), **({"g": 10} | options))


def same(found, frames):
    return all(np.array_equal(one.to_array(), other.to_array()) for one, other in zip(found, frames, strict=True))


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.ts", {}), ("a.ts", {"codec": "libx265", "bf": 0}), ("a.mjpeg", {"codec": "mjpeg", "pix_fmt": "yuvj420p"})],
)
def test_an_interval_across_a_closed_connection_is_copied(name, options, tmp_path):
    camera = Camera(video(tmp_path / name, **options)).play(9)
    assert same(camera.recent.frames(4.5, 7), camera.frames[45:70])
    cut = camera.recent.cut(4, 7, tmp_path / "clip")
    assert (cut.start_s, cut.end_s) == (4, 7)
    assert same(read_all(cut.path)[0], camera.frames[40:70])


def test_a_camera_that_comes_back_at_another_size(tmp_path):
    camera = Camera(video(tmp_path / "a.ts")).play(5)
    camera.path = video(tmp_path / "b.ts", width=128)
    frames = read_all(camera.play(9).recent.cut(5, 7, tmp_path / "clip").path)[0]
    assert [frame.size for frame in frames] == 20 * [(96, 64)]


def test_first_packets_with_no_timestamp(tmp_path):
    def spoil(packet):
        packet.pts = packet.pts or None

    camera = Camera(video(tmp_path / "a.mp4", bf=0), spoil=spoil).play(3)
    assert camera.frames[0].image.pts is None
    assert same(read_all(camera.recent.cut(0, 2, tmp_path / "clip").path)[0], camera.frames[:20])


@pytest.mark.parametrize(("limit", "held"), [({"keep_s": 3}, [30]), ({"most_bytes": 30_000}, [10, 20, 30])])
def test_the_oldest_groups_go(limit, held, tmp_path):
    recent = Camera(video(tmp_path / "a.ts", bf=0), **limit).play(30).recent
    assert len(list(recent.frames(0, 99))) in held
    with pytest.raises(core.VideoError, match="no footage"):
        recent.cut(1, 2, tmp_path / "clip")


def test_packets_that_were_not_decoded_under_overload_are_still_in_the_clip(tmp_path):
    path, recent = video(tmp_path / "a.mp4", bf=0), RecentPackets(60, 2**20)
    with pytest.raises(core.VideoError):
        recent.frames(0, 1)
    with av.open(str(path)) as container:
        recent.restart(container.streams.video[0])
        for number, packet in enumerate(container.demux()):
            recent.add(packet)
            for image in [] if 15 <= number < 40 else packet.decode():
                recent.place(core.Frame(100 + image.time, 100.1 + image.time, image))
    assert [frame.start_s for frame in recent.frames(102, 102.2)] == pytest.approx([102, 102.1])
    assert same(read_all(recent.cut(100, 106, tmp_path / "clip").path)[0], read_all(path)[0])


def test_clips_are_cut_while_it_is_fed(tmp_path):
    camera = Camera(video(tmp_path / "a.ts"), keep_s=2).play(3)
    with ThreadPoolExecutor(1) as pool:
        playing = pool.submit(camera.play, 200)
        cuts = [camera.recent.cut(0, 999, tmp_path / str(number)) for number in range(10)]
        playing.result()
    for cut in cuts:
        assert same(read_all(cut.path)[0], camera.frames[round(10 * cut.start_s) : round(10 * cut.end_s)])


def test_a_connection_that_begins_with_an_open_group_is_copied(tmp_path):
    path = video(tmp_path / "a.ts", g=12, **{"x264-params": "open-gop=1:scenecut=0:bframes=3:b-adapt=0"})
    data = path.read_bytes()
    path.write_bytes(data[len(data) // 188 // 4 * 188 :])
    camera = Camera(path).play(3)
    assert same(read_all(camera.recent.cut(0, 1, tmp_path / "clip").path)[0][:10], camera.frames[:10])
