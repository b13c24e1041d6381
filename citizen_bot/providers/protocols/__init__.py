"""One module for each model API: what it may be asked, and how to read its answers."""
