"""Model judges: asking one, labelling its sample, and verifying that people agree with it."""
