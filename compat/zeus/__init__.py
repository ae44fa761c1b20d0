"""Zeus's measuring API, on joules. The differences are listed in joules' docs/migration.md."""

import logging

# The release of Zeus whose API this is, for code that checks it.
__version__ = "0.16.0"

logging.getLogger(__name__).addHandler(logging.NullHandler())
