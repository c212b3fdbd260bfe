"""From model outputs to hypotheses: batching, beam search and language routing."""
