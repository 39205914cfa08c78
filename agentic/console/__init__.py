"""The operator's console: the Django admin with our own pages. It loads with its first page."""
