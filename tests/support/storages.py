"""Settings for the object stores that TEST_S3_URL, TEST_AZURE_URL and TEST_GCS_URL name."""

import base64
import contextlib
import os
import secrets

import pytest

from tests.support.servers import free_port

CLOUDS = ["s3", "azure", "gcs"]
SECRET = "agentic-secret"


def cloud_settings(kind, monkeypatch, *, down=False):
    """The `files` settings for an empty place in that store, or for a closed port."""
    if not (url := os.environ.get(f"TEST_{kind.upper()}_URL")):
        pytest.skip(f"TEST_{kind.upper()}_URL is not set")
    # No library may look for credentials on a cloud's metadata address.
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    for variable in ("GCE_METADATA_HOST", "GCE_METADATA_IP"):
        monkeypatch.setenv(variable, f"127.0.0.1:{free_port()}")
    url = f"http://127.0.0.1:{free_port()}" if down else url
    backend, options = {"s3": _s3, "azure": _azure, "gcs": _gcs}[kind](url, monkeypatch, down)
    return {
        "storage_backend": f"storages.backends.{backend}",
        "storage_options": options | {"location": secrets.token_hex(6)},
    }


def s3_options(url):
    options = {"bucket_name": "agentic", "endpoint_url": url, "region_name": "us-east-1"}
    return options | {"access_key": "agentic", "secret_key": SECRET}


def _s3(url, monkeypatch, down):
    pytest.importorskip("boto3")
    return "s3.S3Storage", s3_options(url)


def _azure(url, monkeypatch, down):
    blob = pytest.importorskip("azure.storage.blob")
    from azure.core.exceptions import ResourceExistsError

    key = base64.b64encode(SECRET.encode()).decode()
    account = f"AccountName=agentic;AccountKey={key};BlobEndpoint={url}/agentic"
    if not down:
        with contextlib.suppress(ResourceExistsError):
            blob.BlobServiceClient.from_connection_string(account).create_container("agentic")
    options = {"azure_container": "agentic", "connection_string": account}
    return "azure_storage.AzureStorage", options


def _gcs(url, monkeypatch, down):
    gcs = pytest.importorskip("google.cloud.storage")
    from google.auth.credentials import AnonymousCredentials
    from google.cloud.exceptions import Conflict

    monkeypatch.setenv("STORAGE_EMULATOR_HOST", url)  # with which the client is anonymous
    if not down:
        with contextlib.suppress(Conflict):
            gcs.Client("agentic", AnonymousCredentials()).create_bucket("agentic")
    return "gcloud.GoogleCloudStorage", {"bucket_name": "agentic", "project_id": "agentic"}
