"""Following cameras: from their addresses to notices, as things happen."""
