MODES = ["keyword", "semantic", "hybrid"]


def static(size, overlap=0):
    sizes = {"max_chunk_size_tokens": size, "chunk_overlap_tokens": overlap}
    return {"type": "static", "static": sizes}


def file_ids(hits):
    return [hit.file_id for hit in hits]
