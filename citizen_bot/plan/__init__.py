"""The plan file: its model, reading it, and the schedule that follows from it."""
