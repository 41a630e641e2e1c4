import numpy as np
import pytest

from oddframe import core

QUICK = {"head.widths": [16], "head.dropout": 0, "training.learning_rate": 0.01, "training.batch_size": 8}


def features(rows, event=None, *, seed, dim=6):
    values = np.random.default_rng(seed).normal(0, 0.2, (rows, dim)) + np.arange(dim)
    if event:
        values[slice(*event), 0] += 4
    return values.astype(np.float32)


def save(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, values)
    return path


def write_set(root, rows=lambda index: 20 + index, shaped=lambda values: values):
    return [
        core.Record(save(root / label / f"{at}.npy", shaped(features(rows(at), event, seed=at))), label)
        for at, (label, event) in enumerate([("normal", None), ("theft", (5, 9))] * 8)
    ]


def trained(data, **settings):
    detector = core.load("mil-npy", settings=QUICK | {"training.epochs": 6} | settings, device="cpu")
    detector.fit(data)
    return detector


def times(timeline):
    return [(event.start_s, event.end_s) for event in timeline.events]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    root = tmp_path_factory.mktemp("features")
    write_set(root / "data")
    trained(root / "data", **{"extractor.step_s": 0.5}).save(root / "model")
    return core.load(root / "model", device="cpu")


def test_whole_video_labels_give_times_at_the_scale_of_training(model, tmp_path):
    save(tmp_path / "long.npy", features(1000, (700, 710), seed=99))
    (timeline,) = model.scan_all(tmp_path)
    assert (times(timeline), timeline.duration_s, timeline.notes) == ([(350, 355)], 500, [])


def test_an_unstated_step_is_assumed_aloud(tmp_path):
    records = write_set(tmp_path)
    timeline = trained(records).scan(records[1].source)
    assert times(timeline) == [pytest.approx((5 * 16 / 30, 9 * 16 / 30))]
    assert "assumed 16 frames" in timeline.notes[0]


def cropped(count, axis):
    return lambda values: np.stack([values] * count, axis)


@pytest.mark.parametrize("axis", [0, 1])
def test_an_axis_whose_length_varies_is_not_averaged_as_crops(tmp_path, axis):
    records = write_set(tmp_path, shaped=cropped(10, axis))
    with pytest.raises(core.DataError, match=rf"has 20 entries in .*0\.npy and 21 in .*crop_axis={axis};"):
        trained(records, **{"extractor.crop_axis": 1 - axis})


def test_a_model_keeps_the_number_of_crops_that_it_was_trained_on(tmp_path):
    trained(write_set(tmp_path / "data", shaped=cropped(10, 1)), **{"extractor.crop_axis": 1}).save(tmp_path / "model")
    detector, values = core.load(tmp_path / "model", device="cpu"), features(40, (5, 9), seed=99)
    for readable in (values, cropped(1, 1)(values), cropped(10, 1)(values)):
        assert len(detector.scan(save(tmp_path / "new.npy", readable)).scores) == 40
    with pytest.raises(core.VideoError, match=r"\(10, 40, 6\), and the model takes 10 crops on axis 1"):
        detector.scan(save(tmp_path / "new.npy", cropped(10, 0)(values)))


def test_files_may_have_different_crops_if_the_counts_are_listed(tmp_path):
    records = [
        *write_set(tmp_path / "a", shaped=cropped(10, 1))[:8],
        *write_set(tmp_path / "b", shaped=cropped(5, 1))[8:],
    ]
    detector = core.load("mil-npy", settings=QUICK | {"extractor.crop_axis": 1, "extractor.crops": [5, 10]})
    assert detector.fit(records).failed == {}


def test_stated_lengths_show_whether_rows_are_steps_or_segments(tmp_path):
    def with_lengths(records, length_s):
        return [core.Record(each.source, each.label, duration_s=length_s(at)) for at, each in enumerate(records)]

    stepped = trained(with_lengths(write_set(tmp_path / "a"), lambda at: 2 * (20 + at)))
    assert (stepped.recipe.extractor.step_s, stepped.recipe.extractor.segments) == (2, None)

    records = with_lengths(write_set(tmp_path / "b", lambda at: 32), lambda at: 10 * (1 + at))
    divided, source = trained(records), records[1].source
    assert times(divided.scan(source, fps=0.25)) == [(20, 36)]
    assert "length is not known" in divided.scan(source).notes[0]
    timed = core.Record(source, "theft", [(50, 90)], duration_s=320)
    assert divided.evaluate([timed]).figures["frame_auc"] == 1
    with pytest.raises(core.VideoError, match="in 32 segments"):
        divided.scan(tmp_path / "a" / "normal" / "0.npy")


def test_streams_are_joined_and_each_decides_what_is_cached(tmp_path):
    records = write_set(tmp_path / "rgb", shaped=lambda values: values[:, 1:3])
    write_set(tmp_path / "flow")
    detector = trained(records, **{"extractor.streams": ["rgb", "flow"]})
    assert (detector.recipe.extractor.dim, detector.evaluate(records[1:2]).predicted) == (8, ["theft"])
    assert len(list(detector.scan_all(tmp_path))) == len(records)
    flow = save(tmp_path / "flow" / "theft" / "1.npy", features(21, seed=1))
    assert detector.evaluate(records[1:2]).predicted == ["normal"]
    flow.unlink()
    with pytest.raises(core.VideoError, match="other stream"):
        detector.scan(records[1].source)


def test_crops_are_averaged_once_their_axis_is_named(tmp_path):
    records = write_set(tmp_path, shaped=lambda values: np.stack([values - 1, values + 1]))
    with pytest.raises(core.DataError, match="crop_axis"):
        trained(records)
    assert len(trained(records, **{"extractor.crop_axis": 0}).scan(records[1].source).scores) == 21


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (np.ones((4, 7)), "have 7 numbers"),
        (np.ones(6), "one row of features for each step"),
        (np.ones((0, 6)), "one row of features for each step"),
        (np.full((4, 6), np.nan), "not finite"),
        (np.full((4, 6), 1e300), "not finite"),
        (np.array([[{}]]), "file of numbers"),
    ],
)
def test_a_bad_file_is_an_error_and_never_normal(model, tmp_path, values, message):
    with pytest.raises(core.VideoError, match=message):
        model.scan(save(tmp_path / "bad.npy", values))


def test_a_file_cut_short_is_an_error(model, tmp_path):
    path = save(tmp_path / "cut.npy", features(50, seed=0))
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(core.VideoError, match="not a whole"):
        model.scan(path)


def test_the_wrong_kind_of_source_says_so(detector, clips, tmp_path):
    with pytest.raises(core.VideoError, match="this model reads video"):
        detector.scan(save(tmp_path / "a.npy", features(9, seed=0)))
    with pytest.raises(core.DataError, match=r"reads \.npy files"):
        trained(clips)


def test_features_that_differ_only_by_rounding_are_one_video(model, tmp_path):
    values = features(32, seed=0)
    named = {"test": values, "train": np.nextafter(values, np.inf), "validation": features(32, seed=1)}
    records = [core.Record(save(tmp_path / f"{name}.npy", each), "normal", split=name) for name, each in named.items()]
    assert model.evaluate(records).twins == {str(records[0].source): str(records[1].source)}


def test_runs_on_one_stream_and_on_two_meet_the_same_videos(tmp_path):
    records = write_set(tmp_path / "rgb")
    write_set(tmp_path / "flow", shaped=lambda values: values[:, ::-1])
    settings = QUICK | {"training.epochs": 1, "training.test": 0.3}
    runs = [
        core.load("mil-npy", settings=settings | {"extractor.streams": streams}).experiment(records)
        for streams in ([], ["rgb", "flow"])
    ]
    assert runs[0].trials[0].splits == runs[1].trials[0].splits
    assert "video_auc" in core.compare(*runs)


def test_the_rate_given_in_training_holds_for_scans(tmp_path):
    records = write_set(tmp_path)
    detector = core.load("mil-npy", settings=QUICK | {"training.epochs": 1}, device="cpu")
    detector.fit(records, fps=0.5)
    assert detector.scan(records[0].source).duration_s == 40


def test_files_of_one_row_are_told_apart(model, tmp_path):
    paths = [save(tmp_path / f"{seed}.npy", np.random.default_rng(seed).random((1, 512))) for seed in range(500)]
    assert len(set(map(model.extractor.fingerprint, paths))) == 500
