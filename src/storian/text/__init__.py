"""Text normalisation, transcript markup and character n-gram models."""
