"""The smallest backend, and a faulty one."""

from collections import defaultdict


class Memory:
    shared = True

    def __init__(self):
        self.chunks = defaultdict(dict)  # space -> chunk ID -> (group, vector)
        self.marks = {}

    def add(self, space, ids, groups, vectors):
        self.chunks[space].update(zip(ids, zip(groups, vectors, strict=True), strict=True))

    def remove(self, space, groups):
        self.chunks[space] = {n: c for n, c in self.chunks[space].items() if c[0] not in groups}

    def search(self, space, vector, limit, groups):
        chunks = self.chunks[space].copy().items()
        scores = {n: v @ vector for n, (group, v) in chunks if groups is None or group in groups}
        return sorted(scores, key=scores.get, reverse=True)[:limit]

    def drop(self, space):
        self.marks.pop(space, None)
        self.chunks.pop(space, None)

    def read_mark(self, space):
        return self.marks.get(space)

    def write_mark(self, space, mark):
        self.marks[space] = mark


class NeverRemoves(Memory):
    def remove(self, space, groups):
        pass
