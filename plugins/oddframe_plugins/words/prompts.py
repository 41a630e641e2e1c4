"""The built-in sets of prompts, and the ordinary scenes that every prompt competes with."""

import re

TEMPLATES = ("{}", "a photo of {}", "surveillance camera footage of {}", "a blurry video frame of {}")

SETS = {
    "fight": ("people fighting",),  # on Hockey Fights it beats the mean of eight phrases; bench/words.py has them
    "arson": ("a person setting fire to something", "a person pouring petrol", "a car set on fire", "flames at a door"),
    "burglary": ("a burglar breaking in", "a masked person forcing a door", "a person climbing in through a window"),
    "explosion": ("an explosion", "a fireball", "a blast with flying debris and smoke"),
    "road accident": ("a car crash", "vehicles colliding", "a car hitting a pedestrian", "an overturned vehicle"),
    "stealing": ("a thief stealing something", "a person breaking into a parked car", "a person stealing a bicycle"),
}

ORDINARY = (
    "people walking",
    "people standing and talking",
    "people sitting",
    "a peaceful crowd",
    "people cheering and celebrating",
    "people playing a sport",
    "people shopping",
    "people working",
    "traffic on a road",
    "parked cars",
    "an empty room",
    "an empty street",
    "a dark, empty scene",
    "a blank screen with text",
)


def phrases_for(prompt: str) -> tuple[str, ...]:
    """A built-in set, for its name in any spelling such as "A fight" or "RoadAccidents"; else the prompt itself."""
    letters = re.sub(r"^an?\s|[\W_]|(ing|s)\W*$", "", prompt.lower())
    named = (phrases for name, phrases in SETS.items() if re.sub(r" |ing$", "", name) == letters)
    return next(named, (prompt,))
