"""`storian init`: a first config that fits the corpus and the machine."""
