from django.urls import path

from agentic.core.views import route
from responses_api.views import ModelViewSet, ResponseViewSet

urlpatterns = [
    route("responses", ResponseViewSet, post="create"),
    route("responses/{response_id}", ResponseViewSet, get="retrieve", delete="destroy"),
    route("responses/{response_id}/input_items", ResponseViewSet, get="input_items"),
    route("models", ModelViewSet, get="list"),
    # A model's name may hold slashes.
    path("models/<path:model>", ModelViewSet.as_view({"get": "retrieve"})),
]
