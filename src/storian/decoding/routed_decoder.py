"""Decode each clip with the run of its detected language, or with the unchanged base model."""

import gc
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from storian.audio.constants import Waveform
from storian.decoding.batching import InMemoryClip, decode_clips
from storian.decoding.language_router import BASE_ROUTE, LanguageProfile, RouterFeatureExtractor, select_routes
from storian.models.recognizer import Hypothesis, SpeechDecoder
from storian.store.routed_runs import LANGUAGE_PROFILE_FILE_NAME, get_route_directory, read_routes
from storian.store.run_record import RUN_RECORD_FILE_NAME, RunRecord

MAX_LOADED_MODELS = 2


class RoutedDecoder:
    def __init__(
        self, pretrained_directory: Path, run_directory: Path, load_decoder: Callable[[Path | None, str], SpeechDecoder]
    ) -> None:
        """`load_decoder` takes a language's run directory, or None for the base model, and the window type."""
        routes = range(1, len(read_routes(run_directory)) + 1)
        directories = {route: get_route_directory(run_directory, route) for route in routes}
        self._settings = {route: RunRecord.load(directories[route] / RUN_RECORD_FILE_NAME).settings for route in routes}
        self._profiles = [LanguageProfile.load(directories[route] / LANGUAGE_PROFILE_FILE_NAME) for route in routes]
        self._feature_extractor = RouterFeatureExtractor(pretrained_directory)
        self.max_clip_seconds = self._feature_extractor.base_model.max_clip_seconds

        @lru_cache(MAX_LOADED_MODELS)
        def get_decoder(route: int) -> SpeechDecoder:
            gc.collect()  # an evicted model has reference cycles
            if route == BASE_ROUTE:
                return load_decoder(None, "padded")
            return load_decoder(directories[route], self._settings[route].training["window"])

        self._get_decoder = get_decoder

    def estimate_decoding_bytes(self, sample_count: int) -> int:
        return self._feature_extractor.base_model.estimate_decoding_bytes(sample_count)

    def transcribe(self, clips: list[Waveform], tag: str | None) -> list[Hypothesis]:
        """`tag` applies only to the clips that are routed to the base model."""
        routes = select_routes(self._profiles, self._feature_extractor.extract_features(clips))
        hypotheses: dict[int, Hypothesis] = {}
        for route in sorted(set(routes)):
            indices = [index for index, clip_route in enumerate(routes) if clip_route == route]
            route_clips = [InMemoryClip(clips[index]) for index in indices]
            language_token = tag if route == BASE_ROUTE else self._settings[route].language_token
            route_hypotheses = decode_clips(self._get_decoder(route), route_clips, language_token)
            hypotheses.update(zip(indices, route_hypotheses, strict=True))
        return [replace(hypotheses[index], route=route) for index, route in enumerate(routes)]
