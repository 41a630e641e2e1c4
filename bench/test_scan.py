"""Scans with the default model and its graphs cached, against other ways to read the same files."""

from contextlib import closing

import pytest

import peers
from oddframe import core
from oddframe.pipeline.analyzers import EventAnalyzer
from oddframe.runtime.batching import Batcher, Workers
from oddframe.video.inputs import ReadOptions
from oddframe.video.sampling import StepSampler

BARE = "a bare decode"


@pytest.fixture(scope="module", autouse=True)
def detector(footage):
    detector = core.load("cctv-fast", device="cpu")
    detector.scan(footage(360, 2))
    return detector


@pytest.fixture
def scan(oddframe):
    return lambda *arguments, **options: oddframe("scan", "--json", "--device", "cpu", *arguments, **options)


@pytest.fixture
def bare(process):
    return lambda *paths: {BARE: process(peers.__file__, "bare", *paths)}


@pytest.mark.parametrize(
    ("title", "what", "rounds"),
    [
        ("Ten busy minutes of 1080p", (1080, 600), 1),
        ("Ten seconds of 1080p", (1080, 10), 5),
        ("Ten seconds of 360p", (360, 10), 5),
        ("Five minutes of 360p", (360, 300), 3),
        ("Two minutes of 720p", (720, 120), 3),
        ("Half a minute of 4K", (2160, 30), 1),
        ("A minute of 1080p HEVC", (1080, 60, "hevc"), 2),
        ("A minute of 1080p MJPEG", (1080, 60, "mjpeg"), 2),
    ],
    ids=lambda each: "-".join(map(str, each)) if isinstance(each, tuple) else "",
)
def test_one_file(race, scan, bare, footage, title, what, rounds):
    race("Scanning", title, scan(footage(*what)), bare(footage(*what)), rounds=rounds)


def test_other_tools(race, scan, bare, process, footage, pytestconfig):
    if not (python := pytestconfig.option.peers):
        pytest.skip("needs --peers; `make bench` installs them")
    path = footage(1080, 60)
    rivals = {
        "DVR-Scan, tuned": process("-m", "dvr_scan", "-q", "-i", path, "-so", "-df", "4", "-fs", "4", python=python),
        "only reading with OpenCV": process(peers.__file__, "opencv", path, python=python),
        "only reading with decord": process(peers.__file__, "decord", path, python=python),
    }
    race("Scanning", "A minute of 1080p", scan(path), bare(path) | rivals, rounds=3)


def test_still_footage(race, scan, bare, footage):
    path = footage(1080, 600, still=True)
    race("Scanning", "Ten minutes of 1080p, 90% still", scan(path), bare(path), rounds=1)


def test_still_footage_quickly(race, scan, bare, footage):
    path = footage(1080, 600, still=True)
    race("Scanning", "The same with `--quick`", scan(path, "--quick"), bare(path), rounds=1)


def test_a_folder(race, scan, bare, footage):
    paths = [footage(1080, 60)] * 4
    race("Scanning", "Four files of a minute of 1080p", scan(*paths), bare(*paths), rounds=1)


def test_a_thousand_short_files(race, scan, bare, clips):
    race("Scanning", "1,000 files of 2 s at 360p", scan(clips), bare(*clips.rglob("*.mp4")), rounds=1)


def test_a_thousand_files_that_are_done(race, scan, clips, tmp_path):
    run = scan(clips, "--out", tmp_path)
    race("Scanning", "The same again, with `--out`", run, {"the first run": run}, rounds=1)


def test_on_ray(race, scan, footage):
    pytest.importorskip("ray")
    paths = [footage(360, 300)] * 8
    on_ray = scan(*paths, "--ray", "local", memory=None)
    race(
        "Scanning",
        "Eight files of five minutes at 360p, `--ray local`",
        on_ray,
        {"a plain scan": scan(*paths, memory=None)},
        rounds=1,
    )


def test_ten_hours(race, scan, footage):
    one_hour = scan(footage(360, 3600), memory="one hour")
    race("Scanning", "Ten hours of 360p", scan(footage(360, 36_000)), {"one hour": one_hour}, rounds=1)


@pytest.mark.parametrize(("height", "seconds"), [(1080, 60), (360, 2)])
def test_from_python(race, footage, detector, height, seconds):
    path, title = footage(height, seconds), f"{seconds} s of {height}p, with `Detector.scan`"
    race("Scanning", title, lambda: detector.scan(path), {BARE: lambda: peers.bare(str(path))}, rounds=3)


def test_inference_alone(race, footage, detector):
    """The extractor and the head as a scan runs them, on steps that are already decoded."""
    path, encoder, model = footage(360, 60), detector._extractor.encoder, detector._model
    sampler = StepSampler(encoder.sampling, reuse=False)
    steps = [step for frame in core.read_video(path) for step in sampler.push(frame)]

    def infer():
        with closing(Workers(encoder.workers)) as pool:
            batcher = Batcher(encoder, pool, pytest.fail, live=False)
            analyzer = EventAnalyzer(core.read_video(path), model, model.thresholds, lambda _: batcher, ReadOptions())
            analyzer.emit = lambda _: None
            for step in steps:
                batcher.put(analyzer, step)
            batcher.drain()

    race("Scanning", "The model alone, on a minute", infer, {"decoding 360p": lambda: peers.bare(str(path))}, rounds=5)
