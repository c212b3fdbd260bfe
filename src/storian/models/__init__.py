"""Networks, tokenizers and losses, behind the `Recognizer` protocol."""
