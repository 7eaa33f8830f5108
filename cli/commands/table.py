import sys

import click

from .. import options
from ..terminal import remark


@click.command("table")
@options.store
@click.argument("name", required=False)
@click.option(
    "--format", type=click.Choice(["text", "csv", "json", "markdown", "latex"], case_sensitive=False), default="text"
)
@click.option("--with", "other", metavar="OTHER", help="Pair STORE's methods with those of another capture.")
@options.as_json
def command(store: str, name: str | None, format: str, other: str | None, as_json: bool) -> int:
    """Print a table. With no NAME: the headline, and the others' names."""
    from ...protocol.lookup import table
    from ..grid import footnotes
    from ..table_formats import format_table

    cited = table(store, name, with_other=other)
    sys.stdout.write(format_table(cited, "json" if as_json else format))
    if format == "csv" and not as_json:
        remark(cited.table.title, *footnotes(cited))
    return int(cited.failed_jobs > 0)
