"""From the files of a corpus to its manifest, splits and training subsets, subject to access conditions."""
