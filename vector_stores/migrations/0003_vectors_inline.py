from typing import Any

from django.db import migrations


def keep_vectors_inline(apps: Any, schema_editor: Any) -> None:
    """A search reads a hundred vectors and ten texts. By default both would be stored apart."""
    if schema_editor.connection.vendor == "postgresql":
        schema_editor.execute(
            "ALTER TABLE vector_stores_chunk ALTER COLUMN embedding SET STORAGE MAIN, "
            "ALTER COLUMN text SET STORAGE EXTERNAL"
        )


class Migration(migrations.Migration):
    dependencies = [("vector_stores", "0002_initial")]
    operations = [migrations.RunPython(keep_vectors_inline, migrations.RunPython.noop)]
