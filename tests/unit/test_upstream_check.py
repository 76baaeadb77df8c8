# SPDX-License-Identifier: Apache-2.0
"""The judgement of "make check-upstream", on small Autotest suites."""

import subprocess

import pytest

from spillway_build.process import BuildError
from spillway_upstream.autotest import Suite
from spillway_upstream.verdict import Verdict, judge

PASS = "AT_CHECK([true])"
FAIL = "AT_CHECK([false])"
SKIP = "AT_SKIP_IF([true])"
FAIL_ONCE = 'AT_CHECK([test -e "$at_dir/ran" || { touch "$at_dir/ran"; false; }])'


def make_suite(root, *tests):
    (root / "tests").mkdir(parents=True)
    (root / "tests/testsuite.at").write_text(
        "m4_define([AT_PACKAGE_STRING], [toy])m4_define([AT_PACKAGE_BUGREPORT], [nobody])\n"
        "AT_INIT\n" + "".join(f"AT_SETUP([{title}])\n{body}\nAT_CLEANUP\n" for title, body in tests)
    )
    subprocess.run(
        ["autom4te", "--language=autotest", "-o", "testsuite", "testsuite.at"],
        cwd=root / "tests",
        check=True,
    )
    (root / "Makefile").write_text(
        "check-local:\n\tbash tests/testsuite -C tests $(TESTSUITEFLAGS)"
    )
    return Suite("toy", root, root, root / "logs")


def no_stock():
    pytest.fail("stock was built without need")


def test_verdicts(tmp_path):
    cases = [
        ("ours alone", FAIL, None, Verdict.REGRESSED),
        ("good", PASS, PASS, Verdict.PASSED),
        ("known bug", f"AT_XFAIL_IF([true]){FAIL}", PASS, Verdict.PASSED),
        ("needs a tool", SKIP, SKIP, Verdict.SKIPPED),
        ("flaky", FAIL_ONCE, PASS, Verdict.FLAKY),
        ("same title", FAIL, FAIL, Verdict.BROKEN),
        ("same title", FAIL, PASS, Verdict.REGRESSED),
        ("stock skips it", FAIL, SKIP, Verdict.REGRESSED),
    ]
    patched = make_suite(tmp_path / "patched", *((title, body) for title, body, _, _ in cases))
    stock = make_suite(tmp_path / "stock", *((title, body) for title, _, body, _ in cases if body))

    verdicts = judge(patched, lambda: stock, patched.groups(), jobs=4)

    assert list(verdicts.values()) == [verdict for *_, verdict in cases]
    assert (patched.logs / "toy-rerun/7/testsuite.log").exists()


def test_resuming_runs_only_what_is_missing(tmp_path):
    runs = tmp_path / "runs"
    suite = make_suite(tmp_path, *((name, f"echo {name} >>{runs}") for name in ("a", "b", "c")))

    judge(suite, no_stock, suite.groups("--keywords=b"), jobs=1)
    verdicts = judge(suite, no_stock, suite.groups(), jobs=1)

    assert list(verdicts.values()) == [Verdict.PASSED] * 3
    assert runs.read_text().split() == ["b", "a", "c"]


def test_only_loopback_is_reachable(tmp_path):
    suite = make_suite(tmp_path, ("links", f"ip -brief link show up >{tmp_path}/links"))
    judge(suite, no_stock, suite.groups(), jobs=1)
    assert [line.split()[0] for line in (tmp_path / "links").read_text().splitlines()] == ["lo"]


def test_a_suite_that_does_not_run_is_an_error(tmp_path):
    suite = make_suite(tmp_path, ("good", PASS))
    (tmp_path / "Makefile").unlink()
    with pytest.raises(BuildError, match="did not run test 1"):
        judge(suite, no_stock, suite.groups(), jobs=1)
