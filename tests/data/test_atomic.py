import pytest

from jmlcc._atomic import atomic_write


def test_a_failed_write_leaves_the_old_file_and_nothing_else(write, tmp_path):
    path = write("model", "old")
    with pytest.raises(TypeError), atomic_write(path) as file:
        file.writelines([b"half", None])
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


def test_a_write_protected_file_stays_as_it_is(write):
    path = write("model", "old")
    path.chmod(0o444)
    with pytest.raises(ValueError, match="write-protected"), atomic_write(path) as file:
        file.write(b"new")
    assert path.read_text() == "old"


def test_a_finished_write_replaces_the_content_and_keeps_the_permissions(write):
    path = write("model", "old")
    path.chmod(0o600)
    with atomic_write(path) as file:
        file.write(b"new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)
