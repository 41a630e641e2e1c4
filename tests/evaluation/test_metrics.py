import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from oddframe import core
from oddframe.evaluation.metrics import RankedScores, Span
from oddframe.pipeline.events import EventTracker
from oddframe.types.events import Scores
from oddframe.types.recipe import EventConfig

FIGHT = core.Labels(("fight",))


def video(label, scores, incident=None, *, name=None, group=None, step_s=1.0, labels=FIGHT):
    """With `incident`, its start and end in seconds, the rest is normal."""
    values = np.array(scores, np.float32).reshape(len(scores), -1)
    edges_s = step_s * np.arange(len(values) + 1)
    steps, length_s = Scores(values, edges_s[:-1], edges_s[1:]), edges_s[-1]
    tracker = EventTracker(labels, dict.fromkeys(labels.names, 0.5), EventConfig(merge_s=0, hysteresis=1))
    truth = [Span(0, length_s, label)]
    if incident:
        truth = [Span(0, incident[0], "normal"), Span(*incident, label), Span(incident[1], length_s, "normal")]
    name = name or f"{label}{scores}"
    events = [*tracker.push(steps), *tracker.flush()]
    return core.ScoredVideo(name, name, group, truth, label == "normal" or bool(incident), events, steps)


def evaluated(videos, labels=FIGHT):
    return core.Evaluation(labels, dict.fromkeys(labels.names, 0.5), videos)


def test_figures_per_video_match_a_count_by_hand():
    labelled = zip(["fight"] * 3 + ["normal"] * 4, [0.9, 0.6, 0.3, 0.8, 0.7, 0.2, 0.1], strict=True)
    evaluation = evaluated([video(label, [0, score]) for label, score in labelled])
    assert evaluation.confusion_matrix == [[2, 2], [1, 2]]
    assert evaluation.figures == pytest.approx(
        {
            "video_accuracy": 4 / 7,
            "video_precision": 2 / 4,
            "video_recall": 2 / 3,
            "video_f1": 4 / 7,
            "video_false_positive_rate": 2 / 4,
            "video_auc": 8 / 12,
            "video_average_precision": (1 + 2 / 4 + 3 / 5) / 3,
            "false_alarms_per_hour": 2 / 8 * 3600,
        }
    )


def test_a_figure_that_one_class_cannot_give_is_none():
    figures = evaluated([video("normal", [0.1]), video("normal", [0.2])]).figures
    assert [name for name, value in figures.items() if value is not None] == [
        "video_accuracy",
        "video_false_positive_rate",
        "false_alarms_per_hour",
    ]
    assert evaluated([video("fight", [0.1])]).figures["video_average_precision"] is None


@given(st.lists(st.tuples(st.integers(0, 6), st.booleans(), st.integers(0, 3)), max_size=30))
def test_weighted_rankings_agree_with_scikit_learn(rows):
    scores, truth, counts = np.array([(2, True, 1), (3, False, 1), *rows]).T
    ranking = RankedScores(scores, np.c_[1 - truth, truth].astype(float), np.arange(len(scores)), len(scores))
    auc = metrics.roc_auc_score(truth, scores, sample_weight=counts)
    assert ranking.auc(counts[None] * 1.0)[0] == pytest.approx(auc)
    assert ranking.average_precision(counts[None] * 1.0)[0] == pytest.approx(
        metrics.average_precision_score(truth.repeat(counts), scores.repeat(counts))
    )
    assert metrics.auc(*ranking.curve()) == pytest.approx(metrics.roc_auc_score(truth, scores))


@pytest.mark.parametrize("seed", range(5))
def test_frame_figures_are_those_of_each_frame_listed_alone(seed):
    rng, videos, frames = np.random.default_rng(seed), [], []
    for index in range(8):
        scores, per_step = rng.random(6).round(1), rng.integers(3, 40)
        first, last = np.sort(rng.choice(6 * per_step, 2, replace=False)) if index % 2 else (0, 0)
        incident = (first / 30, last / 30) if last else None
        videos.append(video("fight" if last else "normal", scores, incident, step_s=per_step / 30))
        frames += [(first <= at < last, score, index % 2) for at, score in enumerate(scores.repeat(per_step))]
    truth, scores, anomalous = np.array(frames).T
    figures = evaluated([*videos, video("fight", [0.95])]).figures  # the last has no times, and no say
    assert figures["frame_auc"] == pytest.approx(metrics.roc_auc_score(truth, scores))
    assert figures["frame_average_precision"] == pytest.approx(metrics.average_precision_score(truth, scores))
    assert figures["frame_auc_anomalous_videos"] == pytest.approx(
        metrics.roc_auc_score(truth[anomalous == 1], scores[anomalous == 1])
    )


def test_event_figures_match_a_count_by_hand():
    figures = evaluated(
        [
            video("fight", [1, 0, 0, 1, 0, 1, 0, 0], (3, 6)),  # one false event, and two on one incident
            video("fight", [0, 1, 0, 0], (2, 3)),  # an event that only touches it
            video("normal", [0, 1, 1, 0]),
        ]
    ).figures
    names = "event_precision", "event_recall", "false_alarms_per_hour", "frame_false_positive_rate"
    assert [figures[name] for name in names] == pytest.approx([2 / 5, 1 / 2, 3 / 12 * 3600, 4 / 12])


def test_events_of_two_labels_at_once_are_one_false_alarm():
    labels = core.Labels(("fight", "fire"))
    quiet = video("normal", [[1, 0], [1, 1], [0, 1], [0, 0]], labels=labels)
    assert evaluated([quiet], labels).figures["false_alarms_per_hour"] == pytest.approx(900)


def test_top_1_and_top_5_of_actions_agree_with_scikit_learn():
    labels, rng = core.Labels(tuple("abcdefgh"), exclusive=True, has_normal=False), np.random.default_rng(0)
    truth, scores = np.arange(64) % 8, rng.dirichlet(np.ones(8), (64, 3))
    videos = [video(labels.names[at], steps, labels=labels) for at, steps in zip(truth, scores, strict=True)]
    top1, top5 = (metrics.top_k_accuracy_score(truth, scores.mean(axis=1), k=k) for k in (1, 5))
    expected = {"video_accuracy": top1, "video_top1": top1, "video_top5": top5}
    assert evaluated(videos, labels).figures == pytest.approx(expected)


def test_an_interval_is_as_wide_as_the_groups_are_few():
    right = np.arange(400) % 10 < 7

    def interval(group_of):
        videos = [video("fight", [1.0 * ok], name=str(at), group=group_of(at)) for at, ok in enumerate(right)]
        return evaluated(videos).intervals["video_accuracy"]

    assert interval(lambda at: None) == pytest.approx((0.655, 0.745), abs=0.01)  # 0.7 and 1.96 standard errors
    assert interval(lambda at: str(at % 10)) == pytest.approx((0.4, 1), abs=0.1)
    assert interval(lambda at: "one") is None


def test_doubt_about_an_incidents_kind_does_not_hide_it():
    labels = core.Labels(tuple("abcd"), exclusive=True)
    unsure = video("a", [[0, 0, 0, 0], [0.26, 0.25, 0.24, 0.24], [0, 0, 0, 0]], (1, 2), labels=labels)
    evaluation = evaluated([unsure, video("normal", [[0.3, 0, 0, 0]], labels=labels)], labels)
    assert [(event.label, event.score) for event in unsure.events] == [("a", pytest.approx(0.99))]
    assert evaluation.predicted == ["a", "normal"]
    assert [evaluation.figures[name] for name in ("video_auc", "frame_auc", "video_top1")] == [1, 1, 1]


def test_runs_with_other_times_for_an_incident_do_not_compare():
    runs = [
        core.Run("model", {}, [core.Trial(evaluated([video("fight", [0, 1, 0, 0], times)]), {}, 0)])
        for times in [(1, 2), (1, 3)]
    ]
    with pytest.raises(core.DataError, match="times"):
        core.compare(*runs)
