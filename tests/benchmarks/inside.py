"""Jobs that need the server's own code and settings: python -m tests.benchmarks.inside JOB JSON"""

import json
import sys

import django
from django.conf import settings
from django.urls import reverse, set_urlconf

from tests.benchmarks.timing import timed


def stock(count, files):
    from tests.benchmarks import stocking

    return stocking.stores(count, files)


def embed(store_id):
    """Times the store's embedder alone on the store's chunks."""
    from vector_stores.embedding import embedder_for
    from vector_stores.models import Chunk, VectorStore

    generation = VectorStore.objects.get(pk=store_id).generation
    publications = generation.publications.values_list("pk", flat=True)
    texts = [chunk.text for pk in publications for chunk in Chunk.objects.of(pk)]
    embedder = embedder_for(generation.identity)
    embedder.embed_documents(texts[:2])
    return {"chunks": len(texts), "seconds": timed(embedder.embed_documents, texts)[0]}


def admin(store_id):
    """A session's cookie, and the paths of each of the project's models' list and detail pages."""
    from django.contrib.auth.models import User
    from django.test import Client

    from agentic.console.admin import site
    from agentic.console.middleware import URLCONF

    set_urlconf(URLCONF)
    client = Client()
    client.force_login(User.objects.get(username="admin"))
    pages = [reverse("admin:index")]
    for model in site._registry:
        prefix = f"admin:{model._meta.app_label}_{model._meta.model_name}"
        pages.append(reverse(f"{prefix}_changelist"))
        keys = model.objects.order_by("-pk").values_list("pk", flat=True)
        key = store_id if model.__name__ == "VectorStore" else keys.first()
        if key is not None:
            pages.append(reverse(f"{prefix}_change", args=[key]))
    # The largest store's own page comes first, since each kind of page is opened once.
    pages.sort(key=lambda path: store_id not in path)
    name = settings.SESSION_COOKIE_NAME
    return {"cookie": f"{name}={client.cookies[name].value}", "pages": pages}


if __name__ == "__main__":
    django.setup()
    job = {job.__name__: job for job in (stock, embed, admin)}[sys.argv[1]]
    print(json.dumps(job(*json.loads(sys.argv[2]))))
