"""Compares the database with the file storage and the indexes."""
