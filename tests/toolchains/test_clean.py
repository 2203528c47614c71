"""`archmatrix clean`, always on a home of the test's own."""

import uuid

import pytest

from harness.support.files import home
from harness.toolchains.inventory import stored_images
from harness.toolchains.labels import labels
from harness.toolchains.store import store
from tests.support import archmatrix
from tests.toolchains.support import provider_for, toolchain

NVCC = toolchain("nvcc-12.9")


def write(*paths):
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("content")
    return set(paths)


def files_in(*folders):
    return {path for folder in folders for path in folder.rglob("*") if not path.is_dir()}


def clean_without_engine(folder, **variables):
    return archmatrix("clean", cwd=folder, env={"DOCKER_HOST": f"unix://{folder}/no.sock", **variables})


@pytest.mark.parametrize("moved", [False, True], ids=["cache in the home", "cache elsewhere"])
def test_only_our_folders_go(tmp_path, own_home, mirror, moved):
    cache = tmp_path / "shared" if moved else own_home / "cache"
    provider_for(tmp_path, NVCC).install(NVCC)
    theirs = write(own_home / "notes.txt", own_home / "components/a", cache / "pip/b", cache / "archmatrix-results.bak")
    write(cache / "archmatrix-results/ab/cd", own_home / "archmatrix-scratch/run/k.o")
    (own_home / "archmatrix-scratch/run/sources").symlink_to(own_home / "components")
    (store() / "theirs").symlink_to(cache / "pip")

    done = clean_without_engine(tmp_path, **({"ARCHMATRIX_CACHE": str(cache)} if moved else {}))
    assert (done.returncode, done.stderr) == (0, "")
    assert "No Docker engine answers" in done.stdout
    assert files_in(own_home, cache) == theirs
    assert not list(own_home.rglob("archmatrix-s*"))
    assert (tmp_path / "matrix.lock").exists()


def test_with_nothing_installed_it_succeeds(tmp_path, own_home):
    assert clean_without_engine(tmp_path).returncode == 0
    assert list(own_home.glob("*")) == []


def test_a_link_in_place_of_our_folder_is_not_followed(tmp_path, own_home):
    theirs = write(tmp_path / "big disk/photo.jpg")
    own_home.mkdir()
    (own_home / "archmatrix-scratch").symlink_to(tmp_path / "big disk")
    done = clean_without_engine(tmp_path)
    assert (done.returncode, "a link" in done.stdout) == (0, True)
    assert files_in(tmp_path / "big disk") == theirs


def test_nothing_goes_while_a_run_uses_the_home(tmp_path, own_home, mirror):
    provider = provider_for(tmp_path, NVCC)
    provider.install(NVCC)
    write(own_home / "cache/archmatrix-results/ab")
    before = files_in(own_home)
    done = clean_without_engine(tmp_path)
    assert (done.returncode, "nothing was removed" in done.stderr) == (3, True)
    assert files_in(own_home) == before


@pytest.mark.docker
def test_only_this_homes_images_and_containers_go(tmp_path, mirror, engine):
    chains = [NVCC, toolchain("nvcc-12.2"), toolchain("nvcc-12.9+gcc-12")]
    plain, started, built_on = (provider_for(tmp_path, chain).image(chain, engine).id for chain in chains)
    ours = engine.containers.create(plain, labels=labels())
    theirs = engine.containers.create(started)
    draft = engine.containers.create(built_on)
    their_image = draft.commit(f"theirs-{uuid.uuid4().hex}")
    draft.remove()

    elsewhere = archmatrix("clean", cwd=tmp_path, env={"ARCHMATRIX_HOME": str(tmp_path / "another home")})
    assert elsewhere.stdout.startswith("Containers removed: 0\nImages removed: 0\n")

    done = archmatrix("clean", cwd=tmp_path)
    assert done.returncode == 0
    assert "Containers removed: 1\nImages removed: 2\nLeft archmatrix:gcc-12_cuda-12.2" in done.stdout
    containers = {container["Id"] for container in engine.api.containers(all=True)}
    assert (ours.id in containers, theirs.id in containers) == (False, True)
    assert {image["id"] for image in stored_images(engine) if image["name"] != image["id"]} == {started, their_image.id}


@pytest.mark.parametrize(("caches", "folder"), [("/caches", "/caches"), ("caches", "/me/.cache"), ("", "/me/.cache")])
def test_the_home_is_among_the_users_caches(monkeypatch, caches, folder):
    monkeypatch.delenv("ARCHMATRIX_HOME", raising=False)
    monkeypatch.setenv("HOME", "/me")
    monkeypatch.setenv("XDG_CACHE_HOME", caches)
    assert str(home()) == f"{folder}/archmatrix"
