"""A store in one file. docs/backup.md describes the format."""
