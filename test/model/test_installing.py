import hashlib
import re
import shutil
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from bad_models import BAD_MODELS, write_tar, write_zip
from programs import autopet_tta
from tiny_models import write_v2
from typer.testing import CliRunner
from user_inputs import POINTER

from tta.cli import app
from tta.errors import ModelError
from tta.model.catalogue import CATALOGUE
from tta.model.installing import install_model
from tta.model.loading import load_model

NESTED = "nnUNet_results/Dataset222/trainer__plans__3d_fullres"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        self.send_response(self.server.status)
        self.send_header("Content-Length", str(self.server.promised or len(self.server.body)))
        self.end_headers()
        self.wfile.write(self.server.body)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """As published: nested, with both channels named CT, and beside a configuration that we do not want."""
    root = tmp_path_factory.mktemp("published")
    write_v2(root / "content" / NESTED, channels=("CT", "CT"), folds="01", orientation=None)
    write_v2(root / "content" / NESTED.replace("fullres", "lowres"), seed=5)
    return Path(shutil.make_archive(root / "weights", "zip", root / "content"))


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("AUTOPET_TTA_MODELS", str(tmp_path / "models"))
    (tmp_path / "models").mkdir()
    return tmp_path / "models"


@pytest.fixture(autouse=True)
def server(archive, home, monkeypatch):
    """Every address in the catalogue leads to this loopback server."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.status, server.body, server.promised, server.requests = 200, archive.read_bytes(), None, 0
        server.url = f"http://127.0.0.1:{server.server_port}/weights.zip"
        for name, published in CATALOGUE.items():
            algorithm = published.checksum and published.checksum.partition(":")[0]
            checksum = algorithm and f"{algorithm}:{hashlib.new(algorithm, server.body).hexdigest()}"
            monkeypatch.setitem(CATALOGUE, name, replace(published, url=server.url, checksum=checksum))
        threading.Thread(target=server.serve_forever, args=(0.005,)).start()
        yield server
        server.shutdown()


def kept_in(home):
    return [path for path in home.iterdir() if path.name != ".lock"]


def run(*arguments):
    return CliRunner().invoke(app, ["models", *map(str, arguments)], catch_exceptions=False).output


def test_install_list_and_use_by_name(archive, server, home):
    with pytest.raises(ModelError, match="models install lesiontracer"):
        load_model("lesiontracer")
    assert "lesiontracer (not installed, 3,808 MB" in run("list")

    assert "Licence: CC BY 4.0" in run("install", "lesiontracer")
    assert "Credit: MIC-DKFZ" in run("install", "lesiontracer")
    assert server.requests == 1
    assert "lesiontracer (installed)" in run("list")
    assert kept_in(home) == [home / "lesiontracer"]

    model = load_model("lesiontracer")
    assert (model.name, model.folds) == ("lesiontracer", ("0", "1"))
    assert model.digest == load_model(archive.parent / "content" / NESTED, channels=["ct", "pet"]).digest


def test_the_catalogue_settles_the_order_and_progress_is_told(server):
    told = []
    install_model("autopet1-baseline", progress=lambda *state: told.append(state))
    assert [channel.modality for channel in load_model("autopet1-baseline").recipe.channels] == ["pet", "ct"]
    assert told[-1] == (len(server.body), len(server.body))


def test_lions_tumour_label_comes_from_the_catalogue(tmp_path):
    labels = {"background": 0} | {f"organ {label}": label for label in range(1, 13)}
    write_v2(tmp_path / "lion", channels=("CT",), labels=labels, folds=("all",), orientation=None)
    install_model("lion-fdg", archive=Path(shutil.make_archive(tmp_path / "lion", "zip", tmp_path / "lion")))
    recipe = load_model("lion-fdg").recipe
    assert (recipe.tumour, recipe.classes, recipe.channels[0].modality) == (11, 13, "pet")


def test_packing_a_name_installs_it(tmp_path):
    assert "Packed lesiontracer (folds 1;" in run(
        "pack", "lesiontracer", "-o", tmp_path / "out", "--folds", 1
    )
    assert load_model(tmp_path / "out").digest == load_model("lesiontracer", folds=["1"]).digest


def flipped(body):
    return bytes(byte ^ 0xFF if 5000 < index < 5010 else byte for index, byte in enumerate(body))


@pytest.mark.parametrize("name", ["lesiontracer", "autopet3-baseline"], ids=["checksum", "no checksum"])
@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (lambda body: {"body": body[:9000], "promised": len(body)}, "was cut short"),
        (lambda body: {"body": body[:9000]}, "cut short, damaged"),
        (lambda body: {"body": flipped(body)}, "damaged"),
        (lambda body: {"body": POINTER}, "Git LFS pointer"),
        (lambda body: {"body": b"<html>Sign in</html>"}, "damaged"),
        (lambda body: {"status": 404}, "404"),
    ],
    ids=["cut", "cut unannounced", "corrupt", "pointer", "page", "gone"],
)
def test_a_bad_reply_installs_nothing_and_can_be_retried(server, home, name, reply, cause):
    good = server.body
    vars(server).update(reply(good))
    with pytest.raises(ModelError, match=cause) as refusal:
        install_model(name)
    assert server.url in str(refusal.value)
    assert ".partial" not in str(refusal.value)
    assert not kept_in(home)

    vars(server).update(status=200, body=good, promised=None)
    assert install_model(name).is_dir()


def test_what_a_killed_installation_left_is_cleared(home):
    (home / ".partial-model/unpacked").mkdir(parents=True)
    assert kept_in(install_model("lesiontracer").parent) == [home / "lesiontracer"]


def test_an_interrupt_leaves_nothing(home):
    def interrupt(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        install_model("lesiontracer", progress=interrupt)
    assert not kept_in(home)


def test_an_archive_at_hand_is_checked_and_kept(archive, server, tmp_path):
    (tmp_path / "other.zip").write_bytes(archive.read_bytes() + b" ")
    with pytest.raises(ModelError, match=r"other\.zip.*md5"):
        install_model("lesiontracer", archive=tmp_path / "other.zip")
    run("install", "lesiontracer", "--archive", archive)
    assert archive.exists()
    assert server.requests == 0
    with pytest.raises(ModelError, match="already installed"):
        install_model("lesiontracer", archive=archive)


@pytest.mark.parametrize("kind", ["tar", "gztar"])
def test_an_archive_of_ones_own(archive, tmp_path, home, kind):
    own = Path(shutil.make_archive(tmp_path / "own", kind, archive.parent / "content"))
    with pytest.raises(ModelError, match="--channels"):
        install_model("mine", archive=own)
    assert not kept_in(home)
    install_model("mine", archive=own, channels=["pet", "ct"])
    assert load_model("mine").recipe.channels[0].modality == "pet"
    assert "mine (installed" in run("list")


@pytest.mark.parametrize(("name", "cause"), [("../out", "cannot name"), ("lesion-tracer", "lesiontracer")])
def test_a_wrong_name_is_refused(name, cause):
    with pytest.raises(ModelError, match=cause):
        install_model(name)
    with pytest.raises(ModelError, match="neither a folder nor"):
        load_model(name)


@pytest.mark.parametrize("write", [write_zip, write_tar])
@pytest.mark.parametrize(
    ("name", "link"), [("../../../escaped", ""), ("{}/escaped", ""), ("..\\escaped", ""), ("door", "{}")]
)
def test_no_archive_writes_outside_its_folder(tmp_path, home, write, name, link):
    write(tmp_path / "archive", name.format(tmp_path), link.format(tmp_path))
    refusal = autopet_tta("models", "install", "mine", "--archive", tmp_path / "archive")
    assert re.fullmatch("error: .*/archive holds .*outside its folder.*", refusal)
    assert set(tmp_path.rglob("*")) - {home / ".lock"} == {tmp_path / "archive", home}


@pytest.mark.parametrize("kind", ["checkpoint with code", "pickle with code", "Git LFS pointer", "archive"])
def test_a_download_that_holds_a_bad_model_installs_nothing(server, home, tmp_path, kind):
    write, cause = BAD_MODELS[kind]
    write(tmp_path / "bad")
    if kind == "archive":
        server.body, cause = (tmp_path / "bad/model.tgz").read_bytes(), "outside its folder"
    else:
        server.body = Path(shutil.make_archive(tmp_path / "bad", "zip", tmp_path / "bad")).read_bytes()
    refusal = autopet_tta("models", "install", "autopet3-baseline")
    assert re.fullmatch(f"error: {server.url}.*{cause}.*", refusal)
    assert not kept_in(home)
    assert not list(tmp_path.rglob("escaped"))


def test_an_archive_larger_than_the_disk_is_refused_unopened(archive, home, monkeypatch):
    usage = shutil.disk_usage(home)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(ModelError, match="Make room"):
        install_model("lesiontracer", archive=archive)
