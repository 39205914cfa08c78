"""Vector backends: where a generation's vectors are searched.

What a backend of your own needs is here, and imports without Django. See docs/backends.md.
"""

from vector_stores.search.backends.protocol import BackendError, Space, VectorBackend

__all__ = ["BackendError", "Space", "VectorBackend"]
