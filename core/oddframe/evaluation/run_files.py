"""A run's folder: for each trial its split and every score, and for the whole a summary and plots."""

import json
import os
import re
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from oddframe.evaluation.evaluation import Evaluation
from oddframe.evaluation.metrics import ScoredVideo, Span
from oddframe.evaluation.runs import Run, Trial
from oddframe.types.errors import ConfigError, DataError
from oddframe.types.events import Event, Scores
from oddframe.types.labels import Labels
from oddframe_registry.files import replacing

FORMAT_VERSION = 1
INDEX = "run.json"

_EVENT_FIELDS = ("start_s", "end_s", "label", "score", "box")  # those that this format stores
_RUN_FILE = re.compile(
    r"((run|summary)\.json|(roc|confusion)\.png|seed-\d+(-fold-\d+)?\.(json|safetensors))(\.\w+\.partial)?"
)


def holds_run(folder: Path) -> bool:
    return {"format_version", "key"} <= _index(folder).keys()


def check_run_destination(folder: Path, *, overwrite: bool, bundle: str | Path | None = None) -> None:
    """Raise unless a run can go to `folder`. Overwriting replaces a run, and never anything else."""
    if bundle and (
        folder.resolve().is_relative_to(model := Path(bundle).resolve()) or folder.resolve() in model.parents
    ):
        raise ConfigError("the run and the model each need a folder of their own, with neither inside the other")
    existing = next(path for path in (folder.resolve(), *folder.resolve().parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise ConfigError(f"cannot write {folder}: {existing} is not a writable folder")
    try:  # `glob` would take a folder that cannot be listed for an empty one
        entries = list(folder.iterdir()) if folder.exists(follow_symlinks=False) else []
    except OSError as error:
        raise ConfigError(f"cannot write {folder}: {error.strerror}") from error
    names = [entry.name for entry in entries if not entry.name.startswith(".")]
    if names and not (all(map(_RUN_FILE.fullmatch, names)) and holds_run(folder)):
        raise ConfigError(f"{folder} holds files that are not part of a run; choose a new or empty folder")
    if names and not overwrite:
        raise ConfigError(
            f"{folder} holds another run, or one with other data, settings or code; "
            "--overwrite (overwrite=True in Python) replaces it"
        )


def start_run(folder: Path, model: str, recipe: dict[str, Any], key: str | None, *, overwrite: bool) -> None:
    """Make `folder` ready for trials. Those with the same `key` stay, unless `overwrite` replaces a finished run."""
    index = _index(folder)
    if key is None or index.get("key") != key or (overwrite and "trials" in index):
        check_run_destination(folder, overwrite=overwrite)
        for path in folder.glob("*"):
            if path.name != INDEX and _RUN_FILE.fullmatch(path.name):
                path.unlink()
    _write_json(folder / INDEX, {"format_version": FORMAT_VERSION, "model": model, "recipe": recipe, "key": key})


def finish_run(run: Run, folder: Path) -> None:
    from oddframe.evaluation.plots import confusion_plot, roc_plot

    for name, figure in [("roc.png", roc_plot(run)), ("confusion.png", confusion_plot(run))]:
        if figure is not None:
            with replacing(folder / name) as file:
                figure.savefig(file, format="png", dpi=120)
    _write_json(folder / "summary.json", run.to_dict())
    _write_json(folder / INDEX, _index(folder) | {"trials": [[trial.seed, trial.fold] for trial in run.trials]})


def write_run(run: Run, folder: Path, *, overwrite: bool) -> None:
    start_run(folder, run.model, run.recipe, None, overwrite=overwrite)
    for trial in run.trials:
        write_trial(trial, folder)
    finish_run(run, folder)


def read_run(folder: str | Path) -> Run:
    """The run that `experiment`, `evaluate` or `fit` saved in `folder`."""
    index = _index(folder := Path(folder))
    if index.get("format_version") != FORMAT_VERSION:
        newer = f"has run format {index.get('format_version')}, and this oddframe reads {FORMAT_VERSION}"
        raise DataError(f"{folder} {newer if 'format_version' in index else f'is not a saved run: it has no {INDEX}'}")
    if "trials" not in index:
        raise DataError(f"the run in {folder} is not finished; the command that began it goes on from there")
    trials = [read_trial(folder, seed, fold) for seed, fold in index["trials"]]
    if None in trials:
        raise DataError(f"the run in {folder} is damaged; the command that made it does the missing trials again")
    return Run(index["model"], index["recipe"], list(filter(None, trials)))


def write_trial(trial: Trial, folder: Path) -> None:
    """The JSON file is written last, and marks the trial as whole."""
    evaluation, path = trial.evaluation, _trial_path(folder, trial.seed, trial.fold)
    with replacing(path.with_suffix(".safetensors")) as file:
        steps = [vars(video.steps) for video in evaluation.videos]
        file.write(
            safetensors.numpy.save(
                {name: np.concatenate([each[name] for each in steps]) for name in ("values", "start_s", "end_s")}
            )
        )
    described = evaluation.to_dict(intervals=False)
    for entry, video in zip(described["videos"], evaluation.videos, strict=True):
        entry |= {name: getattr(video, name) for name in ("fingerprint", "group", "truth", "timed")}
        entry |= {"steps": len(video.steps.values)}
        entry["events"] = [{name: getattr(event, name) for name in _EVENT_FIELDS} for event in video.events]
    _write_json(path, vars(trial) | {"evaluation": described | {"labels": vars(evaluation.labels)}})


def read_trial(folder: Path, seed: int, fold: int | None) -> Trial | None:
    """None if it is absent or damaged."""
    path = _trial_path(folder, seed, fold)
    try:
        fields = json.loads(path.read_bytes())
        arrays = safetensors.numpy.load(path.with_suffix(".safetensors").read_bytes())
        saved, videos, end = fields["evaluation"], [], 0
        for entry in saved["videos"]:
            rows = slice(end, end := end + entry["steps"])
            truth, events = [Span(*span) for span in entry["truth"]], [Event(**event) for event in entry["events"]]
            steps = Scores(**{name: values[rows] for name, values in arrays.items()})
            identity = entry["source"], entry["fingerprint"], entry["group"]
            videos.append(ScoredVideo(*identity, truth, entry["timed"], events, steps))
        labels = Labels(**saved["labels"] | {"names": tuple(saved["labels"]["names"])})
        remarks = {name: saved[name] for name in ("seen_in_training", "twins", "failed")}
        return Trial(**fields | {"evaluation": Evaluation(labels, saved["thresholds"], videos, **remarks)})
    except OSError, ValueError, KeyError, TypeError, safetensors.SafetensorError:
        return None


def _trial_path(folder: Path, seed: int, fold: int | None) -> Path:
    return folder / (f"seed-{seed:d}.json" if fold is None else f"seed-{seed:d}-fold-{fold:d}.json")


def _index(folder: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((folder / INDEX).read_bytes()))
    except OSError, ValueError, TypeError:
        return {}


def _write_json(path: Path, fields: dict[str, Any]) -> None:
    with replacing(path) as file:
        file.write(json.dumps(fields, indent=1).encode() + b"\n")
