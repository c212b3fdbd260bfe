"""`Method` subclasses: fine-tuning methods, and modifiers that reduce forgetting. Each module exports `METHOD`."""
