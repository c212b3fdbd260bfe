"""The results of "Continual Adaptation for Pacific Indigenous Speech Recognition", as printed there."""

# Table 1: utterances, hours, and the shortest, longest and average in seconds.
CORPUS = {
    "bislama": (11_576, 13.75, 0.17, 34.65, 4.28),
    "nafsan": (9_245, 14.83, 0.48, 67.55, 5.78),
    "lelepa": (3_022, 3.55, 0.31, 24.06, 4.23),
    "total": (23_843, 32.13, 0.17, 67.55, 4.85),
}

# Table 2: for each budget, CER and WER of full, then of lora.
TRANSFER = {
    "bislama": {
        "0.5": (18.88, 41.97, 20.49, 45.88),
        "1": (14.57, 32.95, 17.60, 39.51),
        "2": (15.05, 30.92, 15.70, 33.94),
        "5": (10.28, 22.61, 11.77, 25.55),
        "10": (9.30, 19.64, 10.57, 22.62),
    },
    "nafsan": {
        "0.5": (28.28, 71.96, 36.35, 88.08),
        "1": (28.63, 69.33, 28.70, 73.25),
        "2": (31.00, 72.18, 36.86, 81.40),
        "5": (20.63, 52.05, 23.79, 58.95),
        "10": (18.83, 47.84, 19.51, 50.75),
    },
    "lelepa": {
        "0.5": (31.74, 79.16, 44.19, 96.50),
        "1": (38.17, 84.23, 45.29, 92.48),
        "2": (39.36, 84.10, 33.43, 75.66),
    },
}

# Table 3, after Lelepa: millions of updated weights, Chinese CER, English WER, French WER.
FORGETTING = {
    "base": (0, 34.62, 15.68, 24.27),
    "lora": (20.1, 36.71, 18.89, 27.82),
    "full": (244, 45.02, 26.24, 40.26),
}

# Table 4: Lelepa CER, English WER.
COMPONENTS = {
    "base": (None, 15.68),
    "full": (27.27, 26.24),
    "lora": (28.41, 21.24),
    "lora-decoder": (34.68, 18.27),
    "lora-encoder": (29.87, 31.26),
}

# Table 5, WER: Nafsan after Nafsan; then after Lelepa, Nafsan, Lelepa and their average.
SEQUENCE = {
    "full": (47.02, 45.67, 83.72, 64.70),
    "lora": (53.23, 84.42, 68.62, 76.52),
    "dora": (53.57, 84.80, 70.82, 77.81),
    "o-lora": (53.47, 87.42, 69.08, 78.25),
}
