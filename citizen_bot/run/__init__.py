"""Running a plan: from its schedule to a bundle."""
