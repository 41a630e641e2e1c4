"""Other ways to read the same files. It imports no oddframe.

python bench/peers.py READER FILE...
"""

import importlib
import sys

_RATE, _SIZE = 10, (96, 72)  # the frames that the default model takes


def bare(path: str) -> None:
    """The floor for a scan: decode every frame, and keep nothing."""
    import av

    with av.open(path) as container:
        stream = container.streams.video[0]
        stream.codec_context.thread_type = "AUTO"
        for _ in container.decode(stream):
            pass


def opencv(path: str) -> None:
    cv2 = importlib.import_module("cv2")
    video, index = cv2.VideoCapture(path), 0
    share = _RATE / video.get(cv2.CAP_PROP_FPS)
    while video.grab():
        if int(index * share) != int((index - 1) * share):
            cv2.resize(video.retrieve()[1], _SIZE, interpolation=cv2.INTER_AREA)
        index += 1


def decord(path: str) -> None:
    video = importlib.import_module("decord").VideoReader(path, width=_SIZE[0], height=_SIZE[1])
    step = video.get_avg_fps() / _RATE
    for count in range(int(len(video) / step)):
        video[int(count * step)]


if __name__ == "__main__":
    for file in sys.argv[2:]:
        {"bare": bare, "opencv": opencv, "decord": decord}[sys.argv[1]](file)
