"""Model APIs: which exist, and where each is served."""
