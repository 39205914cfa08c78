import pytest
from django.contrib.auth.models import Permission, User

from agentic.console import health
from tests.console.helpers import PASSWORD, Console


@pytest.fixture(autouse=True)
def fresh_probes(monkeypatch):
    monkeypatch.setattr(health, "_latest", {})


@pytest.fixture
def operator(project):
    return User.objects.create_superuser("operator", password=PASSWORD)


@pytest.fixture
def console(operator):
    return Console(operator)


@pytest.fixture
def staff(project):
    """`staff(codename__startswith="view_")` is the console of a user with those permissions."""

    def make(**which):
        user = User.objects.create_user(f"staff{User.objects.count()}", is_staff=True)
        user.user_permissions.set(Permission.objects.filter(**which))
        return Console(user)

    return make


@pytest.fixture
def add(api, upload, step):
    """`add(store, "text", "name.txt")` ingests a file without a worker, and returns its row."""
    from vector_stores.models import VectorStoreFile

    def add(store, content, filename="notes.txt", *, finish=True, **options):
        file = upload(content, filename)
        api.vector_stores.files.create(store.id, file_id=file.id, **options)
        if finish:
            step()
        return VectorStoreFile.objects.get(store_id=store.id, file_id=file.id)

    return add
