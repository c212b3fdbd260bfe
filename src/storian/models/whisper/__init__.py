"""Whisper: tokenizer, packed encoder and decoder, CTC head and greedy search."""
