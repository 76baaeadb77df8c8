# SPDX-License-Identifier: Apache-2.0
"""The cache reruns a step exactly when it must, and explains bad settings."""

import os
import shutil

import pytest

from spillway_build import upstream
from spillway_build.cache import Cache, build_path, digest_files, mirror
from spillway_build.process import BuildError
from spillway_build.tree import Tree


def ran(cache, key):
    jobs = []

    def action(job):
        jobs.append(job)
        (cache.root / "output").touch()

    cache.step("step", key, action, cache.root / "output")
    return bool(jobs)


def test_a_step_runs_for_a_new_key_or_a_lost_output(tmp_path):
    cache = Cache(tmp_path)
    assert [ran(cache, key) for key in "aaba"] == [True, False, True, True]
    (tmp_path / "output").unlink()
    assert ran(cache, "a")


def test_a_failed_step_shows_why_and_is_not_trusted(tmp_path):
    cache = Cache(tmp_path)
    ran(cache, "a")
    with pytest.raises(BuildError, match=r"x\.c:1: error"):
        cache.step("step", "b", lambda job: job.run("sh", "-c", "echo x.c:1: error; exit 1"))
    assert ran(cache, "a")


def test_a_fresh_clone_changes_nothing_and_an_old_edit_does(tmp_path):
    first, copy = tmp_path / "first", tmp_path / "copy"
    first.mkdir()
    (first / "a.c").write_text("one")
    mirror(first, copy)
    os.utime(copy / "a.c", (1, 1))

    clone = shutil.copytree(first, tmp_path / "clone", copy_function=shutil.copy)
    assert digest_files(clone, clone.iterdir()) == digest_files(first, first.iterdir())
    mirror(clone, copy)
    assert (copy / "a.c").stat().st_mtime == 1

    (clone / "a.c").write_text("two")
    os.utime(clone / "a.c", (1, 1))
    assert digest_files(clone, clone.iterdir()) != digest_files(first, first.iterdir())
    mirror(clone, copy)
    assert (copy / "a.c").read_text() == "two"
    assert (copy / "a.c").stat().st_mtime > 1


@pytest.mark.parametrize("text", ["", "/opt/two words", "/opt/a,b", __file__])
def test_an_unusable_prefix_is_named(text):
    with pytest.raises(BuildError, match=f"PREFIX.*'{text}'"):
        build_path("PREFIX", text)


def test_a_checkout_can_replace_debians_source(tmp_path, monkeypatch):
    cache, checkout = Cache(tmp_path / "cache"), Tree(tmp_path / "ovs")
    monkeypatch.setenv("OVS_SOURCE", str(checkout.path))
    with pytest.raises(BuildError, match=r"OVS_SOURCE: .* neither a tarball nor a Git checkout"):
        upstream.fetch(cache, upstream.OVS)

    checkout.path.mkdir()
    (checkout.path / "a.c").write_text("mine")
    checkout.git("init")
    checkout.git("add", "a.c")
    checkout.git("commit", "-m", "Start.")
    tarball = upstream.fetch(cache, upstream.OVS)
    tarball.extract(tmp_path / "source")
    assert (tmp_path / "source/a.c").read_text() == "mine"
    assert upstream.fetch(cache, upstream.OVS).key == tarball.key
