"""The training loop, its data loading and its checkpoints, shared by every model family."""
