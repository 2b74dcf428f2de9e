"""The user's decisions on faces, with their undo log. Callers hold a write transaction."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from sqlite3 import Connection, Row
from typing import NamedTuple

from subspan.data.dataset import format_count, format_list, normalize_name, normalize_text
from subspan.exceptions import InvalidParameterError
from subspan.library.database import encode_names, invalidate_suggestions

MAX_NAME_LENGTH = 200
DECISION_COLUMNS = "name, is_ignored, rejected_names, group_id"

# Control characters, and others that XML or UTF-8 cannot hold.
_INVALID_CHARACTER_PATTERN = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


class Decision(NamedTuple):
    """What the user has decided about one face. `group_id` is a decision only if it is negative."""

    name: str | None
    is_ignored: bool
    rejected_names: frozenset[str]
    group_id: int | None

    @staticmethod
    def from_row(row: Row) -> Decision:
        """Decode the `DECISION_COLUMNS` of `row`."""
        rejected_names = frozenset(json.loads(row["rejected_names"]))
        return Decision(row["name"], bool(row["is_ignored"]), rejected_names, row["group_id"])

    @property
    def is_empty(self) -> bool:
        """Whether nothing is decided."""
        return not (self.name or self.is_ignored or self.rejected_names or self.has_manual_group)

    @property
    def has_manual_group(self) -> bool:
        """Whether the user has put the face in its group."""
        return (self.group_id or 0) < 0

    def reject_name(self, name: str | None) -> Decision:
        """Return this decision with the face marked as not `name`."""
        if name is None:
            return self
        retained = None if self.name == name else self.name
        return self._replace(name=retained, rejected_names=self.rejected_names | {name})

    def assign_name(self, name: str) -> Decision:
        """Return this decision with the face marked as `name`."""
        return Decision(name, False, self.rejected_names - {name}, self.group_id)


class Action(NamedTuple):
    """An entry of the undo log."""

    id: int
    description: str


def validate_name(name: str) -> str:
    """Return `name` without surrounding whitespace and in NFC, or raise if it is invalid."""
    if not isinstance(name, str) or _INVALID_CHARACTER_PATTERN.search(name := normalize_text(name)):
        raise InvalidParameterError(
            f"A name must be text without control characters. Got {name!r}."
        )
    if not 0 < len(name) <= MAX_NAME_LENGTH:
        raise InvalidParameterError(
            f"A name must have 1 to {MAX_NAME_LENGTH} characters. Got {len(name)}."
        )
    return name


def resolve_name(database: Connection, name: str, *, must_exist: bool = False) -> str:
    """Return the library's spelling of `name`, which may differ in case and spacing."""
    name = validate_name(name)
    query = "SELECT DISTINCT name FROM faces WHERE name IS NOT NULL ORDER BY name"
    names = {normalize_name(known): known for (known,) in database.execute(query)}
    if must_exist and normalize_name(name) not in names:
        expected = (
            f"Expected one of {format_list(names.values())}." if names else "It has no names."
        )
        raise InvalidParameterError(f"{name!r} is not in the library. {expected}")
    return names.get(normalize_name(name), name)


def assign_name(database: Connection, face_ids: Iterable[int], name: str) -> None:
    """Decide that the faces are `name`."""
    name = resolve_name(database, name)
    _change_faces(database, face_ids, lambda d: d.assign_name(name), "Named", f" as {name}")


def reject_name(database: Connection, face_ids: Iterable[int], name: str) -> None:
    """Decide that the faces are not `name`."""
    name = resolve_name(database, name, must_exist=True)
    _change_faces(database, face_ids, lambda d: d.reject_name(name), "Marked", f" as not {name}")


def ignore_faces(database: Connection, face_ids: Iterable[int]) -> None:
    """Hide the faces from all groups, suggestions and searches."""
    _change_faces(database, face_ids, lambda d: d._replace(name=None, is_ignored=True), "Ignored")


def restore_faces(database: Connection, face_ids: Iterable[int]) -> None:
    """Stop ignoring the faces."""
    _change_faces(database, face_ids, lambda d: d._replace(is_ignored=False), "Restored")


def regroup_faces(database: Connection, face_ids: Iterable[int]) -> None:
    """Make the faces an unnamed group, which splits them from their people and groups.

    The rest of each group becomes a manual group too, so that no later match rejoins the parts.
    """
    if not (rows := _read_faces(database, face_ids)):
        return
    action_id = _add_action(database, f"Made a group of {format_count(len(rows), 'face')}")
    first_id = min(0, database.execute("SELECT min(group_id) FROM faces").fetchone()[0] or 0) - 1
    old_ids = {row["group_id"] for row in rows} - {None}
    new_ids = {old_id: first_id - 1 - i for i, old_id in enumerate(old_ids)}
    query = """
        SELECT * FROM current_faces
        WHERE group_id IN (SELECT value FROM json_each(?)) AND label IS NULL AND NOT is_ignored
    """
    changes = {
        row["id"]: Decision.from_row(row)._replace(group_id=new_ids[row["group_id"]])
        for row in database.execute(query, [json.dumps([i for i in old_ids if i > 0])])
    }
    for row in rows:
        decision = Decision.from_row(row).reject_name(row["label"])
        changes[row["id"]] = decision._replace(is_ignored=False, group_id=first_id)
    _apply_changes(database, action_id, changes)


def rename_person(database: Connection, names: Iterable[str], new_name: str) -> None:
    """Replace `names` by `new_name` in every decision. If it is in use, the people are merged."""
    old_names = {resolve_name(database, name, must_exist=True) for name in names}
    existing = resolve_name(database, new_name)
    new_name = validate_name(new_name) if existing in old_names else existing
    if not (old_names := old_names - {new_name}):
        return
    changes = {}
    for row in database.execute("SELECT * FROM faces WHERE name NOTNULL OR rejected_names != '[]'"):
        old = Decision.from_row(row)
        rejected = frozenset(new_name if n in old_names else n for n in old.rejected_names)
        new = old._replace(rejected_names=rejected)
        if (new := new.assign_name(new_name) if old.name in {*old_names, new_name} else new) != old:
            changes[row["id"]] = new
    description = f"Renamed {format_list(sorted(old_names))} to {new_name}"
    _apply_changes(database, _add_action(database, description), changes)
    query = "UPDATE suggestions SET name = ? WHERE name IN (SELECT value FROM json_each(?))"
    database.execute(query, [new_name, encode_names(old_names)])


def get_last_action(database: Connection) -> Action | None:
    """Return the action that `undo_action` would undo, if any."""
    row = database.execute("SELECT * FROM actions ORDER BY id DESC LIMIT 1").fetchone()
    return row and Action(*row)


def undo_action(database: Connection, expected_id: int | None = None) -> Action:
    """Undo and return the last action. Raise if there is none, or it is not `expected_id`."""
    if (action := get_last_action(database)) is None:
        raise InvalidParameterError("There is no decision to undo.")
    if expected_id not in (None, action.id):
        raise InvalidParameterError(f"Another program has made a change: {action.description}.")
    # Clustering may have moved a face since then, so only a manual group is reverted.
    query = """
        UPDATE faces SET name = h.name, is_ignored = h.is_ignored,
            rejected_names = h.rejected_names,
            group_id = iif(faces.group_id < 0, h.group_id, faces.group_id)
        FROM history h WHERE h.action_id = ? AND h.face_id = faces.id
    """
    database.execute(query, [action.id])
    database.execute("DELETE FROM actions WHERE id = ?", [action.id])
    invalidate_suggestions(database)
    return action


def inherit_decision(database: Connection, source: Row, target: Row) -> None:
    """Copy a face's decision and undo log to the same face in an edited photo, unless outdated."""
    query = "SELECT ifnull(max(action_id), 0) FROM history WHERE face_id = ?"
    times = [database.execute(query, [row["id"]]).fetchone()[0] for row in (source, target)]
    decision = Decision.from_row(source)
    if times[0] > times[1] or (not times[1] and Decision.from_row(target).is_empty):
        group_id = decision.group_id if decision.has_manual_group else target["group_id"]
        write_decisions(database, {target["id"]: decision._replace(group_id=group_id)})
        record_tag_names(database, target, json.loads(source["tag_names"]))
        query = f"""
            INSERT OR IGNORE INTO history
            SELECT action_id, ?, {DECISION_COLUMNS} FROM history WHERE face_id = ?
        """
        database.execute(query, [target["id"], source["id"]])


def record_tag_names(database: Connection, face: Row, names: Iterable[str]) -> None:
    """Add `names` to those that were imported or exported for `face`."""
    tag_names = encode_names([*json.loads(face["tag_names"]), *names])
    database.execute("UPDATE faces SET tag_names = ? WHERE id = ?", [tag_names, face["id"]])


def write_decisions(database: Connection, decisions: Mapping[int, Decision]) -> None:
    """Store `decisions` by face ID, with no entry in the undo log."""
    database.executemany(
        f"UPDATE faces SET ({DECISION_COLUMNS}) = (?, ?, ?, ?) WHERE id = ?",
        [
            (d.name, d.is_ignored, encode_names(d.rejected_names), d.group_id, face_id)
            for face_id, d in decisions.items()
        ],
    )
    invalidate_suggestions(database)


def _read_faces(database: Connection, face_ids: Iterable[int]) -> list[Row]:
    """Read the current faces with the `face_ids`, or raise if one is unknown."""
    ids = set(map(int, face_ids))
    query = "SELECT * FROM current_faces WHERE id IN (SELECT value FROM json_each(?))"
    rows = database.execute(query, [json.dumps(list(ids))]).fetchall()
    if missing := ids - {row["id"] for row in rows}:
        raise InvalidParameterError(f"The library has no face with the ID {min(missing)}.")
    return rows


def _change_faces(
    database: Connection,
    face_ids: Iterable[int],
    change: Callable[[Decision], Decision],
    verb: str,
    complement: str = "",
) -> None:
    """Apply `change` to each face's decision as one action, described as `verb` n faces ..."""
    if rows := _read_faces(database, face_ids):
        action_id = _add_action(database, f"{verb} {format_count(len(rows), 'face')}{complement}")
        changes = {row["id"]: change(Decision.from_row(row)) for row in rows}
        _apply_changes(database, action_id, changes)


def _add_action(database: Connection, description: str) -> int:
    """Append an action to the undo log, and return its ID."""
    query = "INSERT INTO actions (description) VALUES (?) RETURNING id"
    return database.execute(query, [description]).fetchall()[0]["id"]


def _apply_changes(database: Connection, action_id: int, changes: Mapping[int, Decision]) -> None:
    """Log the faces' decisions under `action_id`, and replace them with `changes`."""
    query = f"""
        INSERT INTO history SELECT ?, id, {DECISION_COLUMNS} FROM faces
        WHERE id IN (SELECT value FROM json_each(?))
    """
    database.execute(query, [action_id, json.dumps(list(changes))])
    write_decisions(database, changes)
