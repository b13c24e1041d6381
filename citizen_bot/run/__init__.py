"""Running a plan: from its schedule to a bundle."""

import logging

# Without a handler, Python prints warnings to standard error, unredacted. See log.py.
logging.getLogger("citizen_bot").addHandler(logging.NullHandler())
