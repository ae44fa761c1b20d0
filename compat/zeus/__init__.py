"""Zeus's measuring API, on joules. docs/reference/drop-ins.md lists the differences."""

import logging

# The release of Zeus whose API this is, for code that checks it.
__version__ = "0.16.0"

logging.getLogger(__name__).addHandler(logging.NullHandler())
