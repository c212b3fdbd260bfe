"""Character-level CTC models: pretrained speech encoders and the LSTM baseline."""
