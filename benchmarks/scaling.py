"""Ten times the objects, the file size and the jobs."""

from .timing import SEALRUN, side_by_side, timed
from .trees import clear, make_tree, time_check, time_import

TARGET = "at most 11×"


def measure(setting):
    shapes = {
        "5,000 to 50,000 files": ((5000, 10**7), (50_000, 10**8)),
        "one file of 0.5 to 5 GB": ((1, 5 * 10**8), (1, 5 * 10**9)),
    }
    for name, sizes in shapes.items():
        yield from grown(name, [folder_timings(setting.scratch / "tree", *size) for size in sizes])
    yield from grown("20 to 200 jobs", [job_timings(setting.scratch / str(count), count) for count in (20, 200)])


def folder_timings(scratch, files, total_bytes):
    tree, store = make_tree(scratch / "files", files, total_bytes), scratch / "store"
    timings = {"import": time_import(tree, store), "verify --bytes-only": time_check(store)}

    def get():
        clear(tree)
        return timed(SEALRUN, "get", store, ".", tree)

    timings |= side_by_side({"get": get})
    clear(scratch)
    return timings


def job_timings(store, count):
    ran = timed(SEALRUN, "run", store, "--protocol", "demo", "--methods", "rff-ridge", "--seeds", f"1-{count}")
    return {"run": ran, "verify": timed(SEALRUN, "verify", store)}


def grown(name, timings):
    for command in timings[0]:
        small, large = (own[command] for own in timings)
        time = f"{small.wall:.2f} to {large.wall:.2f} s: **{large.wall / small.wall:.1f}×**"
        yield f"`{command}`, {name}", f"{time}; {small.rss_mib:.0f} to {large.rss_mib:.0f} MiB", TARGET
