"""The tests that every vector backend passes. docs/backends.md says how to run them on yours."""
