"""Claims in Markdown and in releases, checked against the bundles they link to."""
