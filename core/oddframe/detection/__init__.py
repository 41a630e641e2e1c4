"""From features to scores to events, and the Detector that users hold."""
