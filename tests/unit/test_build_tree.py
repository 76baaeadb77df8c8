# SPDX-License-Identifier: Apache-2.0
"""The patch series and the patched tree follow each other, and neither loses work."""

import shutil
import tarfile

import pytest

from spillway_build.process import BuildError
from spillway_build.tree import Tree
from spillway_build.upstream import Tarball

LINES = "".join(f"line {n}\n" for n in range(10))


def tarball(directory, text=LINES):
    directory.mkdir()
    for name in ("a.c", "b.c"):
        (directory / name).write_text(text)
    path = directory.with_suffix(".tar")
    with tarfile.open(path, "w") as archive:
        archive.add(directory, "upstream-1.0")
    return Tarball(path)


def edit(tree, name):
    file = tree.path / name
    file.write_text(file.read_text().replace("line 5", "patched"))


def commit(tree, name):
    edit(tree, name)
    tree.git("commit", "-am", f"Change {name}.")


def contents(directory):
    return {file.name: file.read_text() for file in directory.iterdir()}


@pytest.fixture
def series(tmp_path):
    directory = tmp_path / "patches"
    directory.mkdir()
    (directory / "series").touch()
    return directory


@pytest.fixture
def trees(tmp_path, series):
    """Two developers' trees, both with a first patch that changes a.c."""
    upstream = tarball(tmp_path / "release")
    mine, theirs = Tree(tmp_path / "mine"), Tree(tmp_path / "theirs")
    theirs.unpack(upstream)
    theirs.apply(series)
    commit(theirs, "a.c")
    theirs.export(series)
    mine.unpack(upstream)
    mine.apply(series)
    return mine, theirs


@pytest.fixture
def behind(trees, series):
    """A tree whose series has since gained a patch that changes b.c."""
    mine, theirs = trees
    commit(theirs, "b.c")
    theirs.export(series)
    return mine


def test_a_new_patch_writes_only_the_files_it_changes(behind, series):
    before = (behind.path / "a.c").stat()
    behind.apply(series)
    assert behind.git("log", "--format=%s", "upstream..") == "Change b.c.\nChange a.c."
    assert "patched" in (behind.path / "b.c").read_text()
    assert (behind.path / "a.c").stat().st_mtime_ns == before.st_mtime_ns


def test_a_dropped_patch_is_undone(trees, series):
    mine, _ = trees
    (series / "series").write_text("")
    mine.apply(series)
    assert (mine.path / "a.c").read_text() == LINES


def test_patches_do_not_change_with_dates_or_hashes(trees, series):
    mine, _ = trees
    before = contents(series)
    mine.git("commit", "--amend", "--no-edit", "--date=2001-02-03T04:05:06")
    mine.export(series)
    assert not mine.has_own_work()
    assert contents(series) == before


def test_another_checkout_of_the_same_series_leaves_work_alone(trees, series, tmp_path):
    mine, _ = trees
    commit(mine, "b.c")
    mine.apply(shutil.copytree(series, tmp_path / "clone"))
    assert "patched" in (mine.path / "b.c").read_text()


def test_an_edit_survives_a_patch_to_another_file(behind, series):
    (behind.path / "a.c").write_text("mine\n")
    behind.apply(series)
    assert (behind.path / "a.c").read_text() == "mine\n"
    assert "patched" in (behind.path / "b.c").read_text()


def test_an_edit_stops_a_patch_to_the_same_file(behind, series):
    (behind.path / "b.c").write_text("mine\n")
    with pytest.raises(BuildError, match="uncommitted edits"):
        behind.apply(series)
    assert (behind.path / "b.c").read_text() == "mine\n"


def test_when_both_sides_change_neither_is_overwritten(behind, series):
    (behind.path / "a.c").write_text("mine\n")
    behind.git("commit", "-am", "Mine.")
    before = contents(series)
    with pytest.raises(BuildError, match="has commits that are not among them"):
        behind.apply(series)
    with pytest.raises(BuildError, match="would be overwritten"):
        behind.export(series)
    assert contents(series) == before

    # The way out that the error describes.
    behind.git("branch", "mine")
    behind.git("reset", "--keep", "series")
    behind.apply(series)
    behind.git("cherry-pick", "mine")
    behind.export(series)
    assert (series / "series").read_text().split()[1:] == [
        "0002-Change-b.c.patch",
        "0003-Mine.patch",
    ]


def test_a_patch_that_needs_fuzz_changes_nothing(behind, series):
    patch = series / "0002-Change-b.c.patch"
    patch.write_text(patch.read_text().replace(" line 2\n", " other\n"))
    with pytest.raises(BuildError, match=patch.name):
        behind.apply(series)
    assert (behind.path / "b.c").read_text() == LINES
    assert not behind.has_own_work()


def test_a_missing_patch_is_named(behind, series):
    (series / "0002-Change-b.c.patch").unlink()
    with pytest.raises(BuildError, match=r"lists 0002-Change-b\.c\.patch, which does not exist"):
        behind.apply(series)


def test_a_new_upstream_is_patched_but_never_replaces_work(trees, series, tmp_path):
    mine, theirs = trees
    newer = tarball(tmp_path / "newer", LINES + "line 10\n")
    theirs.unpack(newer)
    theirs.apply(series)
    assert (theirs.path / "a.c").read_text() == LINES.replace("line 5", "patched") + "line 10\n"

    edit(mine, "b.c")
    with pytest.raises(BuildError, match="work that is in no patch"):
        mine.unpack(newer)
    assert "patched" in (mine.path / "b.c").read_text()
