# SPDX-License-Identifier: Apache-2.0
"""The entry point of "make demo"."""

import sys

from .demo import main

sys.exit(main())
