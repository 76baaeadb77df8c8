# SPDX-License-Identifier: Apache-2.0
"""The entry point of spillway-sandbox."""

import sys

from .cli import main

sys.exit(main())
