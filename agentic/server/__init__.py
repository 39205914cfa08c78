"""`agentic serve`: one supervisor that forks the web workers and the ingestion worker."""
