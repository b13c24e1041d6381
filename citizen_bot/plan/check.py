"""Every check that needs nothing but the plan's own text."""

from collections.abc import Iterable, Iterator

from citizen_bot.core.findings import Finding
from citizen_bot.plan import arm_checks, input_checks, model_checks, prose_checks
from citizen_bot.plan.design import MIN_TRIALS, design_findings
from citizen_bot.plan.document import PlanDocument
from citizen_bot.plan.judge import judge_findings
from citizen_bot.plan.qualification import selector_findings


def check_document(document: PlanDocument) -> list[Finding]:
    """In line order. In a draft, a check is skipped only if a field that it reads is broken."""
    findings = list(document.findings)
    for check in (
        prose_checks.prose_findings,
        prose_checks.placeholder_findings,
        model_checks.model_findings,
        model_checks.price_findings,
        arm_checks.role_findings,
        arm_checks.component_findings,
        arm_checks.kind_findings,
        arm_checks.sameness_findings,
        input_checks.pin_findings,
        input_checks.source_findings,
        input_checks.task_set_findings,
        input_checks.overlap_findings,
        input_checks.agent_findings,
        input_checks.host_findings,
        input_checks.secret_findings,
        selector_findings,
        judge_findings,
        _budget_findings,
        _reservation_findings,
    ):
        findings += check(document)
    findings += _trial_findings(document) if document.broken else design_findings(document)
    return in_order(document, findings)


def in_order(document: PlanDocument, findings: Iterable[Finding]) -> list[Finding]:
    """The plan's own findings first, and each once."""
    return sorted(
        dict.fromkeys(findings), key=lambda f: (f.file != document.path, f.file or "", f.line or 0)
    )


def _trial_findings(document: PlanDocument) -> Iterator[Finding]:
    """For a whole plan, the power check says this and more."""
    plan = document.plan
    if not document.has("rule", "trials", "power") or (plan.power and plan.power.reason):
        return
    if plan.rule in ("cost-of-pass", "threshold") and plan.trials < MIN_TRIALS:
        message = f"A verdict needs {MIN_TRIALS} trials a task and arm; the plan has {plan.trials}."
        fix = "Add trials, or set `rule: pilot`."
        yield document.finding("power", ("trials",), message, fix)


def _budget_findings(document: PlanDocument) -> Iterator[Finding]:
    if document.has("budget") and document.plan.budget.trial_usd > document.campaign_usd:
        message, keys = "One trial may cost more than the campaign.", ("budget", "trial_usd")
        fix = "Lower `trial_usd`, or raise `campaign_usd`."
        yield document.finding("budget", keys, message, fix, "warning")


def _reservation_findings(document: PlanDocument) -> Iterator[Finding]:
    """OpenAI's protocols need no output limit, and a request with none reserves the largest."""
    plan = document.plan
    if not document.has("agent", "model", "prices", "budget") or plan.model.provider != "openai":
        return
    if not (price := plan.prices.models.get(plan.model.id) if plan.prices else None):
        return
    reserved, budget = price.worst_case(0, price.max_output_tokens), document.campaign_usd
    if reserved * document.concurrency > budget:
        message = (
            f"A request with no output limit needs ${reserved:,.2f} of the campaign's "
            f"${budget:,.2f} free, so requests will wait or be refused."
        )
        fix = "Set `max_output_tokens` to the vendor's limit for the model, or raise the budget."
        hopeless = plan.agent.name == "codex" and reserved > budget
        keys = ("prices", "models", plan.model.id, "max_output_tokens")
        yield document.finding("budget", keys, message, fix, "error" if hopeless else "warning")
