"""Full fine-tuning: every parameter that the model defines as trainable."""

from storian.training.method import Method

METHOD = Method
