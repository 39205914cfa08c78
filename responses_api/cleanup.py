"""Removing what may no longer be kept."""

from collections.abc import Sequence

from agentic.core import db
from responses_api.models import Excerpt, StoredResponse, oldest_kept

BATCH = 500


def forget_files(file_ids: Sequence[str]) -> None:
    Excerpt.objects.filter(file_id__in=file_ids).delete()


def delete_responses(response_ids: Sequence[str]) -> None:
    with db.writing():
        StoredResponse.objects.filter(pk__in=response_ids).only("pk").delete()


def delete_expired() -> None:
    if (oldest := oldest_kept()) is None:
        return
    expired = StoredResponse.objects.filter(created_at__lt=oldest).values_list("pk", flat=True)
    while response_ids := list(expired[:BATCH]):
        delete_responses(response_ids)
