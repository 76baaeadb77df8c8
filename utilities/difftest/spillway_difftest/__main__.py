# SPDX-License-Identifier: Apache-2.0
"""Entry point of "python -m spillway_difftest"."""

import sys

from .cli import main

sys.exit(main())
