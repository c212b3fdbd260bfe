"""A trained model applied to whole recordings: drafts and pseudo-labels."""
