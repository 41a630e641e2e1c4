"""Layouts of labelled footage."""

from oddframe import core


@core.hookimpl
def oddframe_components() -> list[core.ComponentSpec]:
    return [
        core.ComponentSpec("dataset", name, summary, f"{__name__}.{target}")
        for name, summary, target in [
            ("folder", "One sub-folder for each class", "folder:ClassFolders"),
            ("csv", "A CSV file of paths and labels", "label_csv:LabelCsv"),
            ("ubi-fights", "UBI-Fights: 1,000 long videos, labelled by the frame", "ubi_fights:UbiFights"),
            ("hockey", "Hockey Fights: 1,000 clips", "fight_clips:Hockey"),
            ("movie-fights", "Movie Fights: 200 clips", "fight_clips:MovieFights"),
            ("crowd", "Crowd (Violent Flows): 246 clips", "fight_clips:Crowd"),
            ("ucf-crime", "UCF-Crime: 1,900 long videos, or their features", "ucf_crime:UcfCrime"),
            ("crimes-mini", "Our approximation of Crimes-mini, drawn from UCF-Crime", "ucf_crime:CrimesMini"),
            ("ucf101", "UCF-101: 101 actions", "actions:Ucf101"),
            ("hmdb51", "HMDB51: 51 actions", "actions:Hmdb51"),
        ]
    ]
