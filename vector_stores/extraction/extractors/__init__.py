"""One module a format, each with the `read` function of `formats.Extractor`."""
