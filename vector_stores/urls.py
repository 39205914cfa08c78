from agentic.core.views import route
from vector_stores.views import BatchViewSet, StoreFileViewSet, StoreViewSet

STORE = "vector_stores/{store_id}"
FILE = STORE + "/files/{file_id}"
BATCH = STORE + "/file_batches/{batch_id}"

urlpatterns = [
    route(STORE + "/search", StoreViewSet, post="search"),
    route("vector_stores", StoreViewSet, get="list", post="create"),
    route(STORE, StoreViewSet, get="retrieve", post="update", delete="destroy"),
    route(STORE + "/files", StoreFileViewSet, get="list", post="create"),
    route(FILE, StoreFileViewSet, get="retrieve", post="update", delete="destroy"),
    route(FILE + "/content", StoreFileViewSet, get="content"),
    route(STORE + "/file_batches", BatchViewSet, post="create"),
    route(BATCH, BatchViewSet, get="retrieve"),
    route(BATCH + "/cancel", BatchViewSet, post="cancel"),
    route(BATCH + "/files", BatchViewSet, get="files"),
]
