"""`siglip-find` with the built-in prompt for fights, and with its rival, on some labelled sets.

python bench/words.py DATA...
"""

import json
import sys

from oddframe import core
from oddframe_plugins.words.prompts import SETS

RIVAL = (
    "people fighting",
    "a violent fight",
    "a person punching another person",
    "a person kicking another person",
    "people wrestling and shoving each other",
    "a brawl",
    "a person being attacked and beaten",
    "a violent clash between people",
)


def main(sets: list[str]) -> None:
    detector = core.load("siglip-find")
    for kind, phrases in {"built-in": SETS["fight"], "eight phrases": RIVAL}.items():
        SETS["fight"] = phrases
        detector.find("fight")
        for data in sets:
            measured = detector.evaluate(data)
            names = "video_auc", "video_recall", "video_false_positive_rate"
            figures = {name: measured.figures[name] for name in names} | {"interval": measured.intervals["video_auc"]}
            print(data, kind, json.dumps(figures), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or sys.exit(__doc__))
