"""Download a pretrained model unless it is cached, and record its revision and digest."""

from storian.models.hub import describe_model
from storian.store.paths import StudyPaths
from storian.utils.atomic_files import write_json


def main(paths: StudyPaths, model: str, slug: str) -> None:
    write_json(paths.get_model_info_path(slug), describe_model(model))
