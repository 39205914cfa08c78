"""Stores that another OpenAI-compatible server holds (`remote.base_url`)."""

from vector_stores.search.remote.call import RemoteCall, health

__all__ = ["RemoteCall", "health"]
