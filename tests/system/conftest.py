# SPDX-License-Identifier: Apache-2.0
"""Sandboxes for tests.  Each is checked for crashes and logged errors when its test ends."""

import contextlib

import pytest

from spillway_sandbox import Sandbox

pytest.register_assert_rewrite("traffic")

_sandboxes = []  # Those that fixtures of any scope hold now.
_failed = set()  # Those that were in use when a test failed.


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.failed and _sandboxes:
        _failed.update(_sandboxes)
        kept = "\n".join(str(sandbox.directory) for sandbox in _sandboxes)
        report.sections.append(("sandbox logs and databases are kept in", kept))
    return report


@contextlib.contextmanager
def _checked_sandbox(options):
    sandbox = Sandbox.up(**options)
    _sandboxes.append(sandbox)
    problems = []
    try:
        yield sandbox
        problems = sandbox.problems()
    finally:
        _sandboxes.remove(sandbox)
        sandbox.down(keep_files=bool(problems) or sandbox in _failed)
    if problems:
        pytest.fail("\n".join([*problems, f"logs are kept in {sandbox.directory}"]), pytrace=False)


def _factory(config):
    defaults = {"stack": config.getoption("--stack")}
    with contextlib.ExitStack() as stack:
        yield lambda **options: stack.enter_context(_checked_sandbox(defaults | options))


@pytest.fixture
def make_sandbox(pytestconfig):
    """A function that starts a sandbox for this test.  It takes Sandbox.up()'s arguments."""
    yield from _factory(pytestconfig)


@pytest.fixture(scope="module")
def make_shared_sandbox(pytestconfig):
    """Like make_sandbox, for a sandbox that a module's tests share."""
    yield from _factory(pytestconfig)


@pytest.fixture
def sandbox(make_sandbox):
    """A sandbox with no chassis."""
    return make_sandbox()
