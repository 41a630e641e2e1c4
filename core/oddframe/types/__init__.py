"""The values that pass between the parts: frames, features, events, timelines, configs and errors."""
