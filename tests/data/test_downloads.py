"""Downloads, against a server on loopback. The mirror setting keeps every request there."""

import hashlib
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from fsbench.data import catalog, store
from fsbench.data.downloads import DOWNLOADS, Remote
from tests.data import copies
from tests.helpers import under, write_archive

RUN = "run --methods dn4 --shots 1 --set train.steps=0 --set train.shot=1 --set train.queries=1 --set test.queries=1"
RUN += " --set test.episodes=2 --dataset"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(name := self.path[1:])
        if name not in self.server.files:
            self.send_error(404)
            return
        self.send_response(200)
        if self.server.tells_length:
            self.send_header("Content-Length", str(len(self.server.files[name])))
        self.end_headers()
        self.wfile.write(self.server.spoil(self.server.files[name]))

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch, isolated):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.requests, server.tells_length, server.spoil = {}, [], True, lambda content: content
        server.url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("FSBENCH_MIRROR", server.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("FSBENCH_OFFLINE")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def offer(server, monkeypatch):
    """Serve a miniature copy in the published form, and expect its checksums."""

    def serve(name):
        items, first = copies.items(name), DOWNLOADS[name].files[0].name
        if name in ("cars", "mini-imagenet"):
            files = (copies.parquet if name == "cars" else copies.mini_pickles)(items)
            server.files = {Path(file).name: content for file, content in files.items()}
        else:
            layouts = {"cub": copies.cub_2011, "cifar-fs": copies.cifar_pickles}
            files = layouts[name](items) if name in layouts else under("Images", copies.class_folders(items))
            server.files = {first: write_archive(Path("served.tar.gz"), files).read_bytes()}
        remotes = tuple(
            Remote(
                (f"{server.url}/gone/{file}", f"{server.url}/{file}"),
                len(content),
                None if file.endswith(".pkl") else f"sha256:{hashlib.sha256(content).hexdigest()}",
            )
            for file, content in server.files.items()
        )
        monkeypatch.setitem(DOWNLOADS, name, replace(DOWNLOADS[name], files=remotes))

    return serve


def kept():
    return [path.name for path in store.home().glob("downloads/*/*") if path.name != ".lock"]


@pytest.mark.parametrize("name", ["cub", "dogs", "cars", "cifar-fs"])
def test_a_run_downloads_once_and_shows_size_terms_and_progress(cli, offer, server, name):
    offer(name)
    outcome = cli(RUN, name)
    assert outcome.status == 0
    assert all(part in outcome.err for part in (DOWNLOADS[name].summary, DOWNLOADS[name].terms, "Downloading"))
    assert cli(RUN, name).status == cli("data download", name).status == 0
    assert server.requests == list(server.files)


def test_the_second_address_serves_when_the_first_is_dead(cli, offer, server, monkeypatch):
    offer("cub")
    monkeypatch.delenv("FSBENCH_MIRROR")
    assert "cub (2011" in cli("data download cub --crop").out
    assert server.requests == ["gone/CUB_200_2011.tgz", "CUB_200_2011.tgz"]


def test_mini_imagenet_is_fetched_only_on_request(cli, offer, server):
    offer("mini-imagenet")
    assert "fsbench data download mini-imagenet" in cli(RUN, "mini-imagenet").err
    assert server.requests == []
    assert cli("data download mini-imagenet").status == cli(RUN, "mini-imagenet").status == 0


@pytest.mark.parametrize("name", ["cub", "mini-imagenet"])
@pytest.mark.parametrize("tells_length", [True, False])
@pytest.mark.parametrize("spoil", [lambda _: b"<html>Quota exceeded.</html>", lambda whole: whole[:-50]])
def test_an_error_page_or_a_cut_off_file_is_never_kept(cli, offer, server, name, tells_length, spoil):
    offer(name)
    server.tells_length, server.spoil = tells_length, spoil
    outcome = cli("data download", name)
    assert (outcome.status, outcome.err.splitlines()[-1]) == (
        2,
        f"Add a copy by hand with: fsbench data add {name} PATH",
    )
    assert (kept(), catalog.added_names()) == ([], ["tiny"])


def test_the_published_checksum_refuses_another_file(cli, server):
    assert "HTTP 404" in cli(RUN, "cub").err
    server.files = {"CUB_200_2011.tgz": b"something else"}
    assert "not the published file" in cli(RUN, "cub").err
    assert kept() == []


def test_a_dry_run_a_mistake_and_the_offline_setting_fetch_nothing(cli, server, monkeypatch):
    dry = cli(RUN, "cub", "--dry-run")
    assert (dry.status, "1,151 MB" in dry.err) == (0, True)
    assert "Did you mean 'dogs'" in cli(RUN, "cub", "--test-on", "cars,dgos").err
    assert "has no boxes" in cli("data download dogs --crop").err
    monkeypatch.setenv("FSBENCH_OFFLINE", "1")
    assert "FSBENCH_OFFLINE is set" in cli(RUN, "cub").err
    assert server.requests == []
