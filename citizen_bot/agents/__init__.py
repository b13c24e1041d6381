"""One adapter file for each agent, holding all that we know of it. `registry` loads them."""
