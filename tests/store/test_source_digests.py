import pkgutil
import shutil

import grimp
import pytest

from storian.store import source_digests
from storian.store.source_digests import compute_stage_source_digest, get_unused_packages
from storian.workflow import stages

STAGES = ("ingest", "train", "figure")


def compute_digests():
    source_digests.compute_package_digest.cache_clear()
    source_digests._hash_source_files.cache_clear()
    return {stage: compute_stage_source_digest(stage) for stage in STAGES}


@pytest.fixture
def source_directory(tmp_path):
    """A copy of the package, from which the digests are computed."""
    directory = tmp_path / "storian"
    shutil.copytree(source_digests.SOURCE_DIRECTORY, directory, ignore=shutil.ignore_patterns("__pycache__"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(source_digests, "SOURCE_DIRECTORY", directory)
        yield directory
    compute_digests()


@pytest.mark.parametrize(
    ("file_name", "expected_stages"),
    [
        ("config/algorithm_versions.py", {"ingest", "train", "figure"}),
        ("formats/registry.py", {"ingest", "train", "figure"}),
        ("training/trainer.py", {"train", "figure"}),
        ("report/page.html", {"figure"}),
    ],
)
def test_edit_changes_the_digest_of_the_stages_that_can_import_the_file(source_directory, file_name, expected_stages):
    previous_digests, path = compute_digests(), source_directory / file_name
    path.write_bytes(path.read_bytes() + b"\n")
    assert {
        stage for stage, digest in compute_digests().items() if digest != previous_digests[stage]
    } == expected_stages


def test_no_stage_imports_a_package_that_its_digest_omits():
    graph = grimp.build_graph("storian", cache_dir=None)
    for stage in pkgutil.iter_modules(stages.__path__):
        imported_modules = graph.find_upstream_modules(f"{stages.__name__}.{stage.name}")
        packages = {module.split(".")[1] for module in imported_modules if "." in module}
        assert "store" in packages
        assert not packages & set(get_unused_packages(stage.name)), stage.name
