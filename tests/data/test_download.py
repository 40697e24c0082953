"""The downloader, against a server on loopback that stands in for the real one."""

import hashlib
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from jmlcc.data import _download, load


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(self.server.content)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(inputs, tmp_path, monkeypatch):
    """Serves five songs as the Music set, whose digest is changed to match."""
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.content, server.requests = (inputs / "meka-first.arff").read_bytes(), []
        digest = hashlib.sha256(server.content).hexdigest()
        (tmp_path / "SHA256SUMS").write_text(f"{digest}  music/Music.arff\n")
        monkeypatch.setattr(_download, "BUNDLED", tmp_path)
        monkeypatch.setattr(_download, "HOST", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setattr(_download, "cache", lambda: tmp_path / "cache")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("JMLCC_DATA", raising=False)
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_a_set_is_downloaded_once_from_its_pinned_address(server):
    assert load("music").Y.shape == load("music").Y.shape == (5, 3)
    commit = "f9ffe231e06ebaa75b4a95c5cdeb737419731621"
    assert server.requests == [f"/Waikato/meka/{commit}/src/main/data/Music.arff"]


def test_an_altered_download_is_not_kept(server, tmp_path):
    server.content += b"1,1,1,0,0,0\n"
    with pytest.raises(ValueError, match="SHA-256"):
        load("music")
    assert not (tmp_path / "cache").exists()


def test_the_users_own_folder_comes_first(server, tmp_path, monkeypatch):
    (tmp_path / "music").mkdir()
    (tmp_path / "music" / "Music.arff").write_bytes(server.content)
    monkeypatch.setenv("JMLCC_DATA", str(tmp_path))
    assert load("music").Y.shape == (5, 3)
    assert server.requests == []


def test_offline_it_says_which_file_to_put_where(server, tmp_path):
    server.shutdown()
    server.server_close()
    with pytest.raises(ValueError, match=r"Could not download http://127\S*Music\.arff") as refusal:
        load("music")
    assert str(tmp_path / "cache" / "music" / "Music.arff") in str(refusal.value)
