import os
from pathlib import Path
from typing import Any

from django.core import checks

from agentic.config import ConfigError, config
from files import backends


def check_storage(**_: Any) -> list[checks.CheckMessage]:
    try:
        storage = backends.build(config().files)
    except ConfigError as error:
        return [checks.Error(str(error), id="files.E001")]
    if not isinstance(storage, backends.DiskStorage):
        return []
    folder = Path(storage.location)
    nearest = next(path for path in (folder, *folder.parents) if os.access(path, os.F_OK))
    if nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK):
        return []
    message = f"files.storage_dir: {nearest} is not a folder that this user can write to."
    return [
        checks.Error(message, hint="Change the setting or the folder's owner.", id="files.E002")
    ]
