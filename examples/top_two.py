"""A post-lock analysis: how often the true class is among the two highest logits."""

from sealrun.api import Table, columns, row


def analyze(capture):
    rows = []
    for record in capture.jobs:
        job = record.job
        if record.status == "completed":
            best_two = capture.predictions(job.dataset, job.method, job.seed).argsort(axis=1, kind="stable")[:, -2:]
            hits = (best_two == capture.labels(job.dataset, job.seed)[:, None]).any(axis=1)
            rows.append(row([job.dataset, job.method, job.seed, float(hits.mean())], jobs=[record.index]))
    names = [*columns("text", "dataset", "method"), *columns("count", "seed"), *columns("rate", "top_two")]
    return Table(name="top-two", title="Top-2 accuracy at the last checkpoint", columns=names, keys=3, rows=rows)
