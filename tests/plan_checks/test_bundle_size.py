import pytest

from citizen_bot.plan_checks.review import review_plan
from tests.support.plans import MODEL, write_experiment


@pytest.mark.parametrize("campaign_usd", [0.3, 1000])
def test_the_estimate_follows_the_budget_up_to_a_ceiling_for_each_trial(tmp_path, campaign_usd):
    path = write_experiment(tmp_path, budget={"campaign_usd": campaign_usd, "trial_usd": 50})
    review = review_plan(path, tmp_path, exploratory=True)
    trials, rate = review.size.trials, review.plan.prices.models[MODEL].input
    tokens = 0.3 / rate * 1e6 if campaign_usd < 1 else trials * 200_000
    assert review.size.bundle_bytes == pytest.approx(trials * 30_000 + 2 * tokens)
