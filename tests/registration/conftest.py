from tests.support.github.studies import plan, root, study  # noqa: F401
