import pytest

from edge.common.data_directory_lock import DataDirectoryLock


def test_lock_is_exclusive_until_released(tmp_path):
    second_lock = DataDirectoryLock(tmp_path)
    with DataDirectoryLock(tmp_path):
        assert second_lock.is_held()
        with pytest.raises(BlockingIOError), second_lock:
            pass
    assert not second_lock.is_held()
    with second_lock:
        assert second_lock.is_held()


def test_is_held_creates_no_files(tmp_path):
    assert not DataDirectoryLock(tmp_path).is_held()
    assert not DataDirectoryLock(tmp_path / "missing").is_held()
    assert not list(tmp_path.iterdir())
