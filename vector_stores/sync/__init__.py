"""Makes a store match a folder."""
