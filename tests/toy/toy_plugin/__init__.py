"""A third-party plugin whose model is small enough to train in a test."""

from pathlib import Path

from oddframe import core


@core.hookimpl
def oddframe_components():
    return [
        core.ComponentSpec("extractor", "colour", "A projection of the mean colour", "toy_plugin.parts:Colour"),
        core.ComponentSpec("extractor", "untaught", "The same, with nothing learned", "toy_plugin.parts:Untaught"),
        core.ComponentSpec("extractor", "last-block", "Trains only its last block", "toy_plugin.parts:LastBlock"),
        core.ComponentSpec("extractor", "worded", "Also embeds text", "toy_plugin.parts:Worded"),
        core.ComponentSpec("head", "centre", "Learns from normal footage", "toy_plugin.parts:Centre"),
        core.ComponentSpec("head", "word-centres", "Learns from words", "toy_plugin.parts:WordCentres"),
        core.ComponentSpec("head", "per-step", "Scores each step alone", "toy_plugin.parts:PerStep"),
        core.ComponentSpec("head", "gridded", "Needs a grid", "toy_plugin.parts:Gridded"),
        core.ComponentSpec("head", "branching", "Cannot be traced", "toy_plugin.parts:Branching"),
        core.ComponentSpec("loss", "squared", "Squared error", "toy_plugin.parts:Squared"),
        core.ComponentSpec("dataset", "by-name", "Labelled by file name", "toy_plugin.parts:ByName"),
        core.ComponentSpec("sink", "quiet", "Does nothing", "toy_plugin.parts:Quiet"),
    ]


@core.hookimpl
def oddframe_models():
    return [core.ModelSpec("toy", "Tells colours apart", Path(__file__).with_name("toy.toml"))]
