"""New models from old ones: `update`, `forget`, `merge`, `refit` and `at`."""
