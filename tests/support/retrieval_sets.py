"""The judged sets in ../shared/data/sets, as files and as questions for `agentic evaluate`."""

import gzip
import json
from collections import defaultdict

from tests.support.contract import SHARED

SETS = SHARED / "data" / "sets"


def files(name):
    """A filename and content for each document that has any text."""
    with gzip.open(SETS / name / "corpus.jsonl.gz") as lines:
        documents = [json.loads(line) for line in lines]
    found = []
    for document in documents:
        title, text = document["title"], document["text"]
        text = text if text.startswith(f"{title}\n") else f"{title}\n\n{text}".strip()
        if text.strip():
            found.append((f"{document['_id']}.txt", text.encode()))
    return found


def questions(name):
    grades = defaultdict(dict)
    for row in (SETS / name / "qrels.tsv").read_text().splitlines()[1:]:
        query, document, grade = row.split("\t")
        grades[query][f"{document}.txt"] = int(grade)
    queries = map(json.loads, (SETS / name / "queries.jsonl").read_bytes().splitlines())
    return [
        {"question": row["text"], "filenames": grades[row["_id"]], "answer": row.get("answer")}
        for row in queries
    ]
