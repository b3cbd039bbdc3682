"""A service that does not start again after a kill."""

import time
from pathlib import Path

from antithesis import lifecycle, random
from antithesis.assertions import always, always_less_than, reachable, sometimes, unreachable

always(not Path("/tmp/lock").exists(), "the lock is free", {"n": 1})
Path("/tmp/lock").touch()
lifecycle.setup_complete({})
while True:
    die = random.get_random() % 6
    lifecycle.send_event("thrown", {"die": die})
    always_less_than(die, 6, "a die has six sides", {})
    sometimes(die == 5, "a six is thrown", {})
    if die > 5:
        reachable("a seven is thrown", {})
        unreachable("the die breaks", {})
    time.sleep(0.1)
