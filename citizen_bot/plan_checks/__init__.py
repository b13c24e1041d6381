"""Everything that `citizen-bot plan check` checks. `review` runs it all."""
