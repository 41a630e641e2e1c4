import json
import shutil

from footage import scene, write_video
from oddframe import core
from sources import source_of


def ids(detector, path, **options):
    return [event.id for event in detector.scan(path, **options).events]


def test_an_id_is_the_same_on_a_rescan_wherever_the_video_and_the_model_are(toy_model, detector, recording, tmp_path):
    (first,) = ids(detector, recording, out=tmp_path / "out")
    moved = core.load(shutil.copytree(toy_model, tmp_path / "models" / "toy"))
    assert ids(moved, shutil.copy(recording, tmp_path)) == ids(detector, recording, out=tmp_path / "out") == [first]
    assert [event.id for each in core.read_scans(tmp_path / "out") for event in each.events] == [first]


def test_other_footage_under_the_same_name_has_other_ids(detector, tmp_path):
    events = [
        detector.scan(write_video(tmp_path / "gate.mp4", scene(("alarm", 3), seed=seed))).events[0] for seed in (1, 2)
    ]
    assert [(event.start_s, event.camera) for event in events] == [(0, "gate")] * 2
    assert events[0].id != events[1].id


def test_a_box_has_named_edges_and_is_still_a_tuple():
    box = core.Box(0.1, 0.2, 0.3, 0.4).union(core.Box(0.2, 0.1, 0.5, 0.3))
    assert (box, box.right, json.dumps(box)) == ((0.1, 0.1, 0.5, 0.4), 0.5, "[0.1, 0.1, 0.5, 0.4]")


def test_an_end_that_a_longer_file_corrects_is_a_new_alert_about_the_same_event():
    source, short, whole = source_of(), core.Event(1, 2, "alarm", 0.9, id="a"), core.Event(1, 3, "alarm", 0.9, id="a")
    starts, ends = ({core.Notice(each, over).alert_id(source) for each in (short, whole)} for over in (False, True))
    assert (len(starts), len(ends), starts & ends) == (1, 2, set())
