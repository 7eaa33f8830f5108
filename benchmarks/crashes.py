"""Every crash point of a small run, of which the tests try a seeded few. Any loss raises."""

import random
import shutil
from concurrent.futures import ThreadPoolExecutor

from crashing import CHOICES, assert_survived, run_until_killed, run_until_write
from support import small_protocol

from sealrun import api

KILLS = 50


def measure(setting):
    protocol, undisturbed = small_protocol(setting.scratch), setting.scratch / "undisturbed"
    api.run(undisturbed, protocol, **CHOICES)
    writes = run_until_write(setting.scratch / "counted", protocol, 10**6)

    def survive(crash, number, moment):
        """Returns whether the crash came before the seal."""
        store = setting.scratch / f"{crash.__name__}-{number}"
        crash(store, protocol, moment)
        cut_short = not (store / "seal.json").exists()
        assert_survived(store, protocol, undisturbed)
        shutil.rmtree(store)
        return cut_short

    with ThreadPoolExecutor(2) as threads:
        stopped = list(threads.map(lambda n: survive(run_until_write, n, n), range(writes)))
        yield (
            "A run killed at each of its writes in turn",
            f"**{len(stopped)} of {writes}** survived; {sum(stopped)} unsealed",
            "all",
        )
        killed = list(
            threads.map(lambda n: survive(run_until_killed, n, random.Random(n).uniform(0, 0.8)), range(KILLS))
        )
        yield "SIGKILL at seeded moments", f"**{len(killed)} of {KILLS}** survived; {sum(killed)} unsealed", "all"
