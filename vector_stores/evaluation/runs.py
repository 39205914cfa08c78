"""Asks every question in one mode, and sums up."""

import heapq
import time
from collections.abc import Callable, Iterable, Sequence
from operator import itemgetter
from statistics import fmean, median
from typing import Any

from vector_stores.evaluation.metrics import Found, judge
from vector_stores.evaluation.questions import Question

# Several hits may be of one file, and ten files are judged.
HITS = 50


def run(
    questions: Iterable[Question], find: Callable[[str], Sequence[Found]], *, worst: int
) -> dict[str, Any]:
    marks, times, misses = [], [], []
    for question in questions:
        started = time.perf_counter()
        hits = find(question.question)
        times.append((time.perf_counter() - started) * 1000)
        marks.append(mark := judge(question, hits))
        if mark.ndcg < 1:
            misses.append(
                {
                    "question": question.question,
                    "ndcg_at_10": mark.ndcg,
                    "rank": mark.rank,
                    "expected": list(question.filenames) or question.answers,
                    "found": list(dict.fromkeys(hit.filename for hit in hits))[:3],
                }
            )
    answered = [mark.answer_in_top for mark in marks if mark.answer_in_top is not None]
    return {
        "ndcg_at_10": fmean(mark.ndcg for mark in marks),
        "recall_at_10": fmean(mark.recall for mark in marks),
        "mrr_at_10": fmean(1 / mark.rank if mark.rank else 0 for mark in marks),
        "answer_in_top_5": fmean(answered) if answered else None,
        "median_ms": median(times),
        "p95_ms": sorted(times)[int(len(times) * 0.95)],
        "worst": heapq.nsmallest(worst, misses, key=itemgetter("ndcg_at_10")),
    }
