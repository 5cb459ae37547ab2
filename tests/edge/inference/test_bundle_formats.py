"""Bundles that released versions wrote. Those fixtures must never be changed."""

import pytest

from edge.inference.bundle import load_bundle, save_bundle
from edge.inference.session import open_session
from tests.support.commands import REPOSITORY_ROOT

BUNDLE_DIRECTORIES = sorted((REPOSITORY_ROOT / "tests/fixtures").glob("bundle-*"))


@pytest.mark.parametrize("directory", BUNDLE_DIRECTORIES, ids=lambda path: path.name)
def test_bundle_of_each_format_passes_its_probe(directory):
    assert open_session(str(directory)).metadata.name == "untrained"


@pytest.mark.parametrize(
    ("version", "digest"), [(1, "d96c24a171a8"), (2, "5b3739e0d2bd"), (3, "5b3739e0d2bd")]
)
def test_saved_copy_keeps_its_format_and_digest(tmp_path, version, digest):
    bundle = load_bundle(BUNDLE_DIRECTORIES[version - 1])
    save_bundle(bundle, tmp_path)
    assert load_bundle(tmp_path) == bundle
    assert (bundle.manifest.format_version, bundle.digest) == (version, digest)
    assert ('"evidence"' in (tmp_path / "manifest.json").read_text()) == (version == 3)


def test_format_3_has_evidence_and_a_pixel_size():
    session = open_session(str(BUNDLE_DIRECTORIES[2]))
    assert session.model_info.pixel_size_mm == (0.5, 0.25)
    assert [label.scores for label in session.metadata.evidence.labels] == [{"crazing": 0.75}, {}]
