"""The first-party plugins. Each sub-package is registered by its own entry point, like anyone else's."""
