from tests.support.cache import cache  # noqa: F401
