"""The four-arm qualification of a context selector, from its dataset to its profile."""
