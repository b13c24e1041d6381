"""The proxy that records a task's downloads in the audit, and replays them in its trials."""
