"""Item 1, continued: a plan can merge with its check failing, so its design is checked again."""

from collections.abc import Iterator

from citizen_bot.bundle.index import PLAN
from citizen_bot.core.findings import Finding, errors
from citizen_bot.plan.arm_checks import role_findings
from citizen_bot.plan.design import MARGIN, design_findings
from citizen_bot.plan.document import PlanDocument
from citizen_bot.rules.power_check import power_findings
from citizen_bot.verifier.checks import Checks, Note, broken, caution, missed
from citizen_bot.verifier.evidence import Evidence

CHECKS = Checks()


def design_faults(document: PlanDocument) -> list[Finding]:
    """What keeps a plan from being analysed. No runner starts one, even as exploratory."""
    found = errors([*role_findings(document), *design_findings(document)])
    return [finding for finding in found if finding.rule != "baseline"]


@CHECKS.add("design", "recomputed", "The plan's arms, tests and margin meet the protocol.")
def _design(evidence: Evidence) -> Iterator[Note]:
    bundle, plan = evidence.bundle, evidence.plan
    if faults := design_faults(bundle.document):
        yield from (broken(finding.message, PLAN, finding.line) for finding in faults)
    elif not bundle.ticket.exploratory:
        # Power itself is simulated, and a verdict's error rate does not rest on it.
        sizing = power_findings(bundle.document, bundle.tasks, power=None)
        for finding in errors([*role_findings(bundle.document), *sizing]):
            yield missed(finding.message, PLAN, "Mend that in a new plan.")
        if plan.rule == "cost-of-pass" and plan.margin > MARGIN:
            yield caution(f"The plan's margin is {plan.margin:g}, and the standard's is {MARGIN}.")
