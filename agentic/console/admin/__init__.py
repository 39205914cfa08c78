"""The models' pages. Importing this package registers them."""

from django.contrib.auth.admin import GroupAdmin, UserAdmin
from django.contrib.auth.models import Group, User

from agentic.console.admin import access, batches, log, responses, store_files, stores, uploads
from agentic.console.site import site

__all__ = ["access", "batches", "log", "responses", "site", "store_files", "stores", "uploads"]

site.register(User, UserAdmin)
site.register(Group, GroupAdmin)
