"""Tasks in Harbor's folder layout, and the sets that a plan pins."""
