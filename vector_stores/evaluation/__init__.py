"""Measures how well a store answers questions whose answers are known."""
