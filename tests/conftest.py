# SPDX-License-Identifier: Apache-2.0
"""Options for the whole test suite."""


def pytest_addoption(parser):
    parser.addoption(
        "--stack",
        choices=("patched", "stock"),
        default="patched",
        help="the OVS and OVN that sandboxes run, unless a test asks for one",
    )
