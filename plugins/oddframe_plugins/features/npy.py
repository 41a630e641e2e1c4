"""NumPy files with one row of features for each step.

Such a file has no times. They come from the video's length where the data set states it, and otherwise from the
time scale that the model was trained at: a fixed step, or a fixed number of segments to a video.
"""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from statistics import median, mode
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from oddframe import core

_USUAL_STEP_S = 16 / 30  # C3D and I3D features are mostly of 16 frames, at 30 a second
_BYTES_AT_ONCE = 2**22
_SUMS = 16  # in a fingerprint
_LOOKED_AT = 200  # files, to fill in the config

# One name, so that a bundle's recipe cannot lead to files elsewhere.
_Folder = Annotated[str, Field(pattern=r"^[^/\\:]*[^/\\:.][^/\\:]*$")]


class NpyFeatures(core.FeatureReader):
    class Config(core.Config):
        dim: int | None = Field(default=None, ge=1, le=2**17, description="Numbers in a step; by default the data's.")
        step_s: float | None = Field(default=None, ge=0.001, le=3600, description="The time that one row covers.")
        segments: int | None = Field(default=None, ge=1, description="Or the rows that every video is divided into.")
        crop_axis: Literal[0, 1] | None = Field(default=None, description="In 3-D files; the crops are averaged.")
        crops: tuple[int, ...] = Field(default=(), description="How many a 3-D file may have; by default the data's.")
        streams: tuple[_Folder, ...] = Field(default=(), description="Folders whose files of one name are joined.")

        @model_validator(mode="after")
        def _one_time_scale(self) -> Self:
            if self.step_s and self.segments:
                raise ValueError("give step_s or segments, not both")
            return self

    config: Config

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.features = core.FeatureSpec(dim=config.dim or 1, space="npy")

    def files(self, source: Path) -> list[Path]:
        streams, parts = self.config.streams, source.absolute().parts
        if not streams:
            return [source]
        if (at := max((at for at, part in enumerate(parts[:-1]) if part in streams), default=None)) is None:
            raise core.VideoError(f"this model joins the files under {' and '.join(streams)}, and this is in neither")
        files = [Path(*parts[:at], stream, *parts[at + 1 :]) for stream in streams]
        if source.exists() and (absent := [file for file in files if not file.exists()]):
            raise core.VideoError(f"its other stream, {absent[0]}, is missing")
        return files

    def fingerprint(self, source: Path) -> str:
        """Of a few rounded sums, not of the bytes: features extracted twice from one video differ in the last bits."""
        array = self._mapped(source)
        parts = np.array_split(array, min(len(array), _SUMS))
        indices = np.arange(1, 1 + array.shape[-1] * (_SUMS // len(parts))).reshape(array.shape[-1], -1)
        weights = np.sin(indices**2) ** 2  # no term is negative, so none cancel
        with np.errstate(all="ignore"):
            squares = (np.einsum("scd,scd->d", part, part, dtype=float) for part in parts)
            sums = [f"{total:.4e}" for part in squares for total in part @ weights]
        return hashlib.sha256(f"{array.shape}{sums}".encode()).hexdigest()

    def suited_to(self, records: Sequence[core.Record], fps: float | None) -> Config:
        config, shapes, steps_s, problem = self.config, [], [], ""
        crops: dict[int, dict[int, Path]] = defaultdict(dict)  # for each stream, a file with each count
        for record in records[:: 1 + len(records) // _LOOKED_AT]:
            try:
                arrays = self._open(record.source)
            except core.VideoError as error:
                problem = problem or f"{record.source}: {error}"
                continue
            for stream, array in enumerate(arrays):
                if array.shape[1] > 1:
                    crops[stream].setdefault(array.shape[1], record.source)
            shapes.append((len(arrays[0]), sum(array.shape[-1] for array in arrays)))
            steps_s += [record.duration_s / len(arrays[0])] if record.duration_s else [1 / fps] if fps else []
        if not shapes:
            raise core.DataError(f"this model reads .npy files of features, and found none that it can use. {problem}")
        rows, dims = zip(*shapes, strict=True)
        filled: dict[str, Any] = {"dim": config.dim or mode(dims), "crops": config.crops or self._crops(crops.values())}
        if steps_s and not (config.step_s or config.segments):
            divided = len(set(rows)) == 1 and max(steps_s) > 1.5 * min(steps_s)
            filled |= {"segments": rows[0]} if divided else {"step_s": median(steps_s)}
        return self.Config.parse(config.model_dump() | filled, where="extractor")

    def _crops(self, streams: Collection[Mapping[int, Path]]) -> list[int]:
        """An axis whose length varies from file to file is likely to be time, which must not be averaged away."""
        for files in streams:
            if len(files) > 1:
                (count, file), (other_count, other), *_ = files.items()
                axis = self.config.crop_axis or 0
                raise core.DataError(
                    f"extractor.crop_axis is {axis}, but that axis has {count} entries in {file} and {other_count} in "
                    f"{other}. If it is time, set extractor.crop_axis={1 - axis}; if the files do have different "
                    f"crops, list the counts: extractor.crops=[{count},{other_count}]"
                )
        return sorted({count for files in streams for count in files})

    def read(
        self, source: Path, duration_s: float | None, fps: float | None, notes: list[str]
    ) -> Iterator[core.Features]:
        arrays = self._open(source)
        rows, dim = len(arrays[0]), sum(array.shape[-1] for array in arrays)
        if dim != self.features.dim:
            raise core.VideoError(f"its steps have {dim} numbers, and the model's extractor.dim is {self.features.dim}")
        step_s = self._step_s(rows, duration_s, fps, notes)
        size = max(1, _BYTES_AT_ONCE // sum(array[0].nbytes for array in arrays))
        for first in range(0, rows, size):
            with np.errstate(all="ignore"):
                values = np.hstack([array[first : first + size].mean(axis=1, dtype=np.float32) for array in arrays])
            if not np.isfinite(values).all():
                raise core.VideoError("it holds values that are not finite")
            edges_s = np.arange(first, first + len(values) + 1, dtype=np.float64) * step_s
            yield core.Features(values[:, None], edges_s[:-1], edges_s[1:], self.features.space)

    def _step_s(self, rows: int, duration_s: float | None, fps: float | None, notes: list[str]) -> float:
        config = self.config
        if config.segments and rows != config.segments:
            raise core.VideoError(f"it has {rows} rows, and the model takes videos in {config.segments} segments")
        if duration_s or fps:
            step_s = duration_s / rows if duration_s else 1 / (fps or 1)
            if config.step_s and not 0.5 <= step_s / config.step_s <= 2:
                notes.append(f"its rows are not at the time scale of the model's, which cover {config.step_s:.3g} s")
            return step_s
        if config.segments:
            notes.append("the video's length is not known, so times count its segments; --fps gives the rows a second")
            return 1.0
        if config.step_s is None:
            notes.append("no times: assumed 16 frames a row at 30 a second; --fps gives the rows a second")
        return config.step_s or _USUAL_STEP_S

    def _open(self, source: Path) -> list[NDArray[Any]]:
        arrays = [self._mapped(file) for file in self.files(source)]
        if len({len(array) for array in arrays}) > 1:
            raise core.VideoError(f"its streams have {' and '.join(str(len(array)) for array in arrays)} rows")
        return arrays

    def _mapped(self, file: Path) -> NDArray[Any]:
        """As [steps, crops, numbers], and not yet read."""
        array = None
        if file.is_file():
            with suppress(OSError, ValueError, EOFError):
                array = np.lib.format.open_memmap(file, mode="r")
        if array is None or array.dtype.kind not in "fiu":
            raise core.VideoError("not a whole .npy file of numbers" if file.exists() else "no such file")
        if array.ndim not in (2, 3) or not array.size:
            raise core.VideoError(f"its shape is {array.shape}; it should have one row of features for each step")
        if array.ndim == 2:
            return array[:, None]
        if self.config.crop_axis is None:
            raise core.VideoError(f"its shape is {array.shape}; set extractor.crop_axis to the axis of its crops")
        if self.config.crops and array.shape[self.config.crop_axis] not in (1, *self.config.crops):
            raise core.VideoError(
                f"its shape is {array.shape}, and the model takes {' or '.join(map(str, self.config.crops))} crops on "
                f"axis {self.config.crop_axis}; save it in that layout, or as one row for each step"
            )
        return np.moveaxis(array, self.config.crop_axis, 1)
