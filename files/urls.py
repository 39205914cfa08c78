from agentic.core.views import route
from files.views import FileViewSet, UploadViewSet

urlpatterns = [
    route("files", FileViewSet, get="list", post="create"),
    route("files/{file_id}", FileViewSet, get="retrieve", delete="destroy"),
    route("files/{file_id}/content", FileViewSet, get="content"),
    route("uploads", UploadViewSet, post="create"),
    route("uploads/{upload_id}/parts", UploadViewSet, post="add_part"),
    route("uploads/{upload_id}/complete", UploadViewSet, post="complete"),
    route("uploads/{upload_id}/cancel", UploadViewSet, post="cancel"),
]
