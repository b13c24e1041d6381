"""The fake GitHub refuses what the real one would."""

import pytest
from pydantic import ValidationError

from citizen_bot.github.api import Api, ApiError
from citizen_bot.registration.remote import GitHubRepository
from tests.support.github.schema import shaped
from tests.support.github.server import API


def test_a_reply_that_breaks_githubs_schema_is_never_served():
    with pytest.raises(ValidationError):
        shaped("IssueComment", id="1")
    with pytest.raises(ValueError, match="has no field"):
        shaped("PullRequestSimple", base={"merged": True})


def test_a_token_can_do_only_what_it_was_granted(github, root):
    pull = github.open_pull(root)

    def api(token):
        return Api(GitHubRepository(github.name, github.url, github.url + API, token))

    reader = api(github.token({"pull-requests": "read"}))
    assert reader.pull(pull.number).head.sha == pull.head
    for refused, status in (
        (lambda: reader.add_comment(pull.number, "Hello."), 403),
        (lambda: reader.run(github.start_run().id), 403),
        (lambda: api("unknown").default_branch(), 401),
        (lambda: api(github.token()).add_comment(pull.number, "x" * 65_537), 422),
    ):
        with pytest.raises(ApiError) as refusal:
            refused()
        assert refusal.value.status == status
