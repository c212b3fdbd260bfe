"""Train, validation and test splits: the first assignment, pinned splits, and the history that keeps a split stable."""
