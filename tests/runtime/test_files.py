import os
from pathlib import Path

import pytest

from lightning_rdiv.runtime.files import write_atomically


def test_a_failed_write_keeps_the_old_content_and_leaves_nothing(monkeypatch):
    path = Path("out/report.html")
    write_atomically(path, "größe\n")

    def disk_is_full(descriptor):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", disk_is_full)
    with pytest.raises(OSError, match="No space"):
        write_atomically(path, b"new")
    assert path.read_bytes() == "größe\n".encode()
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX links and modes")
def test_a_private_file_behind_a_link_stays_so():
    Path("real").touch(0o600)
    Path("link").symlink_to("real")
    write_atomically(Path("link"), "new")
    assert Path("link").is_symlink()
    assert (Path("real").read_text(), Path("real").stat().st_mode & 0o777) == ("new", 0o600)
