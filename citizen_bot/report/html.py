"""The full report: one HTML file that needs no network."""

import base64
import hashlib
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path

import jinja2

from citizen_bot.report import numbers, transcripts
from citizen_bot.report.escape import visible
from citizen_bot.report.page import spans
from citizen_bot.report.render import plots
from citizen_bot.report.wording import figures, inputs, provenance, result
from citizen_bot.report.wording.environment import ROWS_IN_HTML
from citizen_bot.report.wording.findings import findings_table
from citizen_bot.verifier.model import Verification


def html_report(
    verification: Verification, bundle: Path, limit: int = transcripts.MAX_EMBEDDED_BYTES
) -> Iterator[str]:
    """In pieces, so that the transcripts are never all in memory."""
    script = (files(__package__) / "templates" / "transcripts.js").read_text("utf-8")
    embedded = transcripts.to_embed(verification.rows, bundle, limit)
    template = _environment().get_template("report.html")
    return template.generate(
        verification=verification,
        run=verification.run,
        analysis=verification.analysis,
        most_rows=ROWS_IN_HTML,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        index=transcripts.index(verification.rows),
        digests=transcripts.digests(verification.rows, embedded, bundle),
        embedded=len(embedded),
        records=transcripts.packed(embedded, bundle),
    )


def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("citizen_bot.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"visible": visible, "spans": spans, "usd": numbers.usd}
    environment.filters["kind"] = lambda block: type(block).__name__
    environment.globals |= {
        "figures": figures,
        "findings_table": findings_table,
        "inputs": inputs,
        "plots": plots,
        "provenance": provenance,
        "result": result,
    }
    return environment
