"""Every forgery in the tests' catalogue, at every level."""

import shutil
from collections import Counter

from forgeries import CATALOGUE, forge, is_exposed
from support import small_protocol

from sealrun import api

LEVELS = ("bytes", "default", "full")


def measure(setting):
    honest, caught = setting.scratch / "honest", Counter()
    api.run(honest, small_protocol(setting.scratch))
    for name in CATALOGUE:
        capture = forge(shutil.copytree(honest, setting.scratch / name), name)
        caught.update(level for level in LEVELS if is_exposed(api.verify(capture, level), name))
    catchable = sum(forgery.check is not None for forgery in CATALOGUE.values())
    for level in LEVELS:
        target = str(catchable) if level == "full" else ""
        yield f"Forgeries caught at the level `{level}`", f"**{caught[level]} of {len(CATALOGUE)}**", target
