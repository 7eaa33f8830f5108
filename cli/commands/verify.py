from typing import TYPE_CHECKING, Any

import click

from .. import options
from ..progress_bar import progress_bar
from ..terminal import at_most, labelled, say, say_json, wrapped

if TYPE_CHECKING:
    from ...verify.findings import Verdict


@click.command("verify")
@options.store
@click.option("--bytes-only", is_flag=True, help="Check only that every object has its digest.")
@click.option("--full", is_flag=True, help="Recompute every prediction and ledger entry, not a sample.")
@click.option("--expect", metavar="ID", help="A lock ID or capture ID that was published beforehand.")
@click.option("--key", metavar="PUBLIC_KEY", help="Require a signature by this Ed25519 key.")
@options.trust_source
@options.as_json
def command(store: str, bytes_only: bool, full: bool, as_json: bool, **arguments: Any) -> int:
    """Recompute the chain from the lock to every table cell."""
    from ...store.head_start import HeadStart

    if bytes_only and full:
        raise click.UsageError("Give --bytes-only or --full, not both.")
    level = "bytes" if bytes_only else "full" if full else "default"
    with HeadStart(store) as head_start, progress_bar() as progress:
        from ...protocol.capture import Capture
        from ...verify.audit import audit

        with Capture.open(store) as capture:
            verdict = audit(capture, level, **arguments, progress=progress, checked_meanwhile=head_start.stop)
    if as_json:
        say_json(verdict, verdict=verdict.summary, exit_code=verdict.exit_code)
    else:
        _show(verdict)
    return verdict.exit_code


def _show(verdict: "Verdict") -> None:
    from ...protocol.phrases import abridged

    for finding in verdict.findings:
        say(*wrapped(finding.message, f"FINDING [{finding.check}] ", "    "))
        for label, names in (("job", finding.jobs), ("cells", finding.cells)):
            if names:
                say(*wrapped(abridged(names, 3), f"    {label + ':':<7}"))
    facts = [
        *(("failed", text) for text in verdict.failed_jobs),
        *(("skipped", text) for text in verdict.skipped),
        ("capture", verdict.capture_id),
        ("lock", verdict.lock_id),
        ("protocol", verdict.protocol),
        *(("  departure", text) for text in at_most(verdict.departures, 8, "")),
        ("bytes", verdict.bytes),
        ("derivations", verdict.derivations),
        ("tolerances", verdict.tolerances),
        ("jobs", verdict.jobs),
        ("anchor", verdict.anchor),
        *(("addendum", text) for text in verdict.addenda),
        ("not checked", "; ".join(verdict.not_checked)),
        *(("note", text) for text in verdict.notes),
        ("verdict", verdict.summary),
    ]
    say(*[""] * bool(verdict.findings), *labelled(facts))
