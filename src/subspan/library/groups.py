"""Incremental grouping of the library's faces. A group's ID is that of its first face."""

from sqlite3 import Connection

import numpy as np
from scipy.sparse import csr_array

from subspan.data.dataset import Progress, ignore_progress
from subspan.faces.clustering import merge_clusters
from subspan.library.database import begin_transaction, decode_embeddings

# Stricter than for `group`, since one decision names a whole group, and a library has more people.
MIN_SIMILARITY = 0.47


def update_groups(database: Connection, progress: Progress = ignore_progress) -> None:
    """Cluster the ungrouped faces with each other and the groups, except the manual ones."""
    faces = "FROM faces JOIN embeddings ON face_id = id"
    if not database.execute(f"SELECT 1 {faces} WHERE group_id IS NULL").fetchone():
        return
    query = f"""
        SELECT ifnull(group_id, id), group_id IS NULL, vector {faces} WHERE ifnull(group_id, 0) >= 0
    """
    rows = database.execute(query).fetchall()
    keys, is_new = np.array([row[:2] for row in rows]).T
    group_ids, codes, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    weights = (1 / sizes[codes]).astype(np.float32)
    means = csr_array((weights, (codes, np.arange(len(rows))))) @ decode_embeddings(rows)
    queries = np.unique(codes[is_new == 1])
    merged_ids = group_ids[merge_clusters(means, sizes, queries, MIN_SIMILARITY, progress)]
    moves = np.column_stack([merged_ids, group_ids])
    with begin_transaction(database):  # a face that the user has moved meanwhile matches neither
        query = "UPDATE faces SET group_id = ? WHERE group_id = ?"
        database.executemany(query, moves[merged_ids != group_ids].tolist())
        query = "UPDATE faces SET group_id = ? WHERE id = ? AND group_id IS NULL"
        database.executemany(query, moves[queries].tolist())
