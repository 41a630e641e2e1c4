"""How models are stored and fetched: bundles, checksums and model cards. Builds no model."""
