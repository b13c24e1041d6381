"""One file for each model API, holding all that we know of it. `registry` lists them."""
