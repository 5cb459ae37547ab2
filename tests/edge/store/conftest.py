from contextlib import closing

import pytest

from tests.support.record_factories import open_writer


@pytest.fixture(name="store")
def create_store(tmp_path):
    """The writer of an empty store with publishing enabled."""
    with closing(open_writer(tmp_path / "data", publish=True)) as writer:
        yield writer
