"""One plan, one run: the ledger, its starts, and each shard's share of the budget."""
