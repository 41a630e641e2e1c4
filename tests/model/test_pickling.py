import json
import pickle

import pytest
import torch

from footage import write_video
from oddframe import core
from street import street

IN_OTHER_PROCESSES = """
import json, multiprocessing, pickle, sys
from oddframe import core
from torch.utils.data import DataLoader

class Scans:
    def __init__(self, jobs):
        self.jobs = jobs
    def __len__(self):
        return len(self.jobs)
    def __getitem__(self, at):
        detector, video = self.jobs[at]
        return detector.scan(video).to_dict()

def as_it_is(item):
    return item

if __name__ == "__main__":
    with open(sys.argv[1], "rb") as file:
        jobs = pickle.load(file)
    here = list(Scans(jobs))  # so they are sent with their sessions open
    with multiprocessing.get_context("forkserver").Pool(1) as pool:
        pooled = [timeline.to_dict() for timeline in pool.starmap(core.Detector.scan, jobs)]
    loader = DataLoader(Scans(jobs), None, num_workers=1, collate_fn=as_it_is, multiprocessing_context="forkserver")
    print(json.dumps([here, pooled, list(loader)]))
"""


def copied(detector):
    return pickle.loads(pickle.dumps(detector))


def test_a_pool_and_a_data_loader_scan_as_the_program_does(python, clips, recording, toy_model, tmp_path):
    video = write_video(tmp_path / "street.mp4", street(6, rush_s=4))
    trained = core.load("toy", settings={"training.epochs": 3}, device="cpu")
    trained.fit(clips)
    calibrated = core.load(toy_model, device="cpu")
    calibrated.calibrate(clips / "normal", false_alarms_per_day=50_000)
    normal = core.load("cctv-normal", device="cpu")
    normal.fit_normal(video)
    jobs = [(core.load("cctv-fast", device="cpu"), video), (normal, video)]
    jobs += [(trained, recording), (calibrated, recording)]
    (tmp_path / "jobs").write_bytes(pickle.dumps(jobs))
    assert copied(calibrated).thresholds == calibrated.thresholds != core.load(toy_model).thresholds

    expected = json.loads(json.dumps([detector.scan(source).to_dict() for detector, source in jobs]))
    (tmp_path / "program.py").write_text(IN_OTHER_PROCESSES)
    assert json.loads(python(tmp_path / "program.py", tmp_path / "jobs")) == [expected] * 3


def test_a_trained_extractor_travels(clips):
    detector = core.load("toy", settings={"extractor.name": "untaught", "training.epochs": 1}, device="cpu")
    assert not copied(detector).trained
    detector.fit(clips)
    assert detector.extractor.project.weight.any()
    assert torch.equal(copied(detector).extractor.project.weight, detector.extractor.project.weight)


def test_a_programs_changes_to_the_head_travel_and_its_hooks_do_not(detector, recording):
    before = detector.scan(recording).scores
    with torch.no_grad():
        detector.head.classifier.bias += 3
    detector.head.register_forward_hook(lambda *_: None)
    copy = copied(detector)
    assert copy.scan(recording).scores.tolist() == detector.scan(recording).scores.tolist()
    assert copy.scan(recording).scores != pytest.approx(before, abs=0.01)
    assert (copy.metrics, copy.thresholds) == (detector.metrics, detector.thresholds)


def test_a_backbone_that_can_be_downloaded_stays_behind(mobilenet):
    assert sum(weight.nbytes for weight in mobilenet.extractor.parameters()) > 15e6
    assert len(pickle.dumps(mobilenet)) < 5e6
