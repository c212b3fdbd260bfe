"""Error rates, confidence intervals and representation drift. Imports no torch."""
