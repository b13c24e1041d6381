"""Errors, findings, files, git, hashing, prices and redaction."""
