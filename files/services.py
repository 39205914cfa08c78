"""What the API, the admin and the commands do to files."""

import hashlib
from collections.abc import Callable, Iterable, Sequence

from django.db.models import QuerySet

from agentic.config import config
from agentic.core import db
from files.models import File

# Apps that refer to files add a function here. Each gets the IDs about to be deleted, inside the
# deleting transaction and with their rows locked, and removes what it holds of them.
before_delete: list[Callable[[Sequence[str]], None]] = []


def create_file(
    *,
    project_id: int,
    filename: str,
    purpose: str,
    content: Iterable[bytes],
    expires_after_seconds: int | None = None,
) -> File:
    data = b"".join(content)
    digest = hashlib.sha256(data).hexdigest()
    file = File(project_id=project_id, filename=filename, purpose=purpose, sha256=digest)
    file.size = len(data)
    config().files.storage_dir.mkdir(parents=True, exist_ok=True)
    (config().files.storage_dir / file.id).write_bytes(data)
    file.save(force_insert=True)
    return file


def delete_files(files: QuerySet[File]) -> int:
    with db.writing():
        ids = list(files.select_for_update().order_by("pk").values_list("pk", flat=True))
        for forget in before_delete:
            forget(ids)
        File.objects.filter(pk__in=ids).delete()
    return len(ids)
