"""Fetching the files that a plan pins: from a path, a git commit or a package."""
