import pytest

from tests.support.github.campaign import Study
from tests.support.plans import write_experiment


@pytest.fixture
def root(tmp_path):
    return tmp_path / "work"


@pytest.fixture
def plan(root):
    """Three tasks and a budget of $90, not yet committed."""
    return write_experiment(root, tasks=3, budget={"campaign_usd": 90})


@pytest.fixture
def study(github, root):
    """The same plan, merged."""
    return Study(github, root).register()
