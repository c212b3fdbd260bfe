"""The version of each numerical component. Run keys and cache keys contain these in place of a digest of the source.

Raise a version when the component gives a different result for the same inputs, or when the layout of its cache entry
changes. Floating-point rounding does not count. The golden tests fail if results change under an unchanged version.
Raising a version makes every run that depends on it due for training; `storian store keep` keeps the finished ones.
"""

INITIAL_VERSION = 1

ALGORITHM_VERSIONS = {
    "audio_decoding": 1,  # media file -> 16 kHz mono samples
    "segmentation": 1,  # voice activity detection and segment boundaries
    "text_normalization": 1,
    "error_rates": 1,
    "trainer": 1,  # batch order, seeding, optimizer, learning rate schedule, validation and early stopping
    "augmentation": 1,  # time shift, additive noise, speed perturbation and Whisper's SpecAugment
    "pseudo_labels": 1,
    "decoding": 1,  # batched decoding, including the split points of clips over 30 s
    "hidden_states": 1,
    "ngram_training": 1,
    "extra_text": 1,  # the interpolated language model, and the tuning of the joint search for it
    "router": 1,
    # A search includes the tuning of its weights.
    "search.joint": 1,
    "search.ctc_beam": 1,
    # A family includes its features, network, loss and greedy search.
    "family.whisper": 1,
    "family.encoder": 1,
    "family.scratch": 1,
    "family.lstm": 1,
    "method.full": 1,
    "method.recommended": 1,
    "method.lora": 1,
    "method.dora": 1,
    "method.o-lora": 1,
    "method.top-layers": 1,
    "method.replay": 1,
    "method.ewc": 1,
    "method.distill": 1,
    "method.average": 1,
}

# The other components that a component's result depends on.
DEPENDENCIES = {
    "trainer": ("decoding", "text_normalization", "error_rates"),  # validation selects the best epoch
    "pseudo_labels": ("audio_decoding", "segmentation", "decoding", "family.whisper"),
    "extra_text": ("ngram_training",),
    "router": ("family.whisper",),
    "search.joint": ("ngram_training",),
    "search.ctc_beam": ("ngram_training",),
    "family.scratch": ("family.encoder",),
    "method.recommended": ("augmentation", "search.joint"),
    "method.dora": ("method.lora",),
    "method.o-lora": ("method.lora",),
}


def get_versions(*components: str) -> dict[str, int]:
    """Return the versions of `components` and of their transitive dependencies, sorted by component name."""
    versions: dict[str, int] = {}
    for component in components:
        versions |= {component: ALGORITHM_VERSIONS[component]} | get_versions(*DEPENDENCIES.get(component, ()))
    return dict(sorted(versions.items()))


def select_raised_versions(versions: dict[str, int]) -> dict[str, int]:
    """Return the versions other than `INITIAL_VERSION`. A key made from these is unaffected by a new component."""
    return {component: version for component, version in versions.items() if version != INITIAL_VERSION}
