"""The waits and the queue sizes of a watch."""

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from oddframe.types.config import Config


class Limits(Config):
    """docs/live.md says what each one is."""

    late_s: PositiveFloat = 3
    latest_s: PositiveFloat = 15
    first_retry_s: PositiveFloat = 0.5
    longest_retry_s: PositiveFloat = 15
    open_s: PositiveFloat = 15
    undecoded_s: NonNegativeFloat = 30
    end_patience_s: NonNegativeFloat = 10
    grace_s: NonNegativeFloat = 5
    last_call_s: NonNegativeFloat = 2
    most_calls: PositiveInt = 10_000
    most_unread: PositiveInt = 10_000
