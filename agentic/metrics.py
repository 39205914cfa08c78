"""GET /metrics, for Prometheus. Figures cover the whole install and name no project or store."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import accumulate
from typing import TYPE_CHECKING

from django.db.models import Count, Min, Sum
from django.http import HttpResponse
from django.utils import timezone
from rest_framework.request import Request

from agentic.core import request_counts
from agentic.core.views import ApiViewSet
from files.models import File
from vector_stores.models import Status, VectorStore, VectorStoreFile

if TYPE_CHECKING:
    from prometheus_client import Metric


class MetricsViewSet(ApiViewSet):
    def list(self, request: Request) -> HttpResponse:
        from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

        return HttpResponse(generate_latest(_Collector()), content_type=CONTENT_TYPE_PLAIN_0_0_4)


class _Collector:
    def collect(self) -> Iterator["Metric"]:
        yield from _requests()
        yield from _contents()


def _requests() -> Iterator["Metric"]:
    from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily

    answered: Counter[tuple[str, str]] = Counter()
    buckets: dict[str, Counter[int]] = defaultdict(Counter)
    seconds: dict[str, float] = defaultdict(float)
    for row in request_counts.all_series():
        operation, counts = row.operation.decode(), list(row.buckets)
        answered[operation, str(row.status)] += sum(counts)
        buckets[operation].update(dict(enumerate(counts)))
        seconds[operation] += row.seconds

    total = CounterMetricFamily(
        "agentic_requests", "API requests to this server.", labels=["operation", "status"]
    )
    for labels, count in answered.items():
        total.add_metric(labels, count)
    duration = HistogramMetricFamily(
        "agentic_request_duration_seconds", "Time until the reply begins.", labels=["operation"]
    )
    bounds = [*(str(float(bound)) for bound in request_counts.BOUNDS), "+Inf"]
    for operation, in_bucket in buckets.items():
        cumulative = list(zip(bounds, accumulate(in_bucket.values()), strict=True))
        duration.add_metric([operation], cumulative, seconds[operation])
    yield from (total, duration)


def _contents() -> Iterator["Metric"]:
    from prometheus_client.core import GaugeMetricFamily as Gauge

    groups = VectorStoreFile.objects.values_list("status").annotate(Count("pk"), Sum("chunk_count"))
    counts = {status: count for status, count, _ in groups}
    queue = Gauge(
        "agentic_store_files", "Attached files; in_progress is the queue.", labels=["status"]
    )
    for status in Status.values:
        queue.add_metric([status], counts.get(status, 0))
    yield queue

    waiting = VectorStoreFile.objects.filter(status=Status.IN_PROGRESS)
    oldest = waiting.aggregate(since=Min("created_at"))["since"]
    age = (timezone.now() - oldest).total_seconds() if oldest else 0
    yield Gauge("agentic_queue_oldest_seconds", "Since the oldest queued file was attached.", age)
    yield Gauge("agentic_chunks", "Chunks in all stores.", sum(chunks for *_, chunks in groups))
    yield Gauge("agentic_stores", "Vector stores.", VectorStore.objects.count())
    files = File.objects.aggregate(count=Count("pk"), bytes=Sum("size", default=0))
    yield Gauge("agentic_files", "Uploaded files.", files["count"])
    yield Gauge("agentic_file_bytes", "Size of the uploaded files.", files["bytes"])
