"""The review page's web application, and its server.

The server listens on loopback, and every URL starts with a random token. The token is not in a
cookie, since a browser would send that to every other port of this machine too.
"""

import html
import logging
import mimetypes
import os
import secrets
import threading
import webbrowser
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from sqlite3 import Connection
from typing import Any

import waitress
from flask import Blueprint, Flask, Response, abort, current_app, request
from werkzeug.exceptions import HTTPException

from subspan.exceptions import InputError
from subspan.library import decisions, queries
from subspan.library.database import begin_transaction, connect_database
from subspan.library.media import encode_preview, is_unchanged
from subspan.library.suggestions import update_suggestions
from subspan.utils.files import write_bytes
from subspan.utils.messages import escape_control_characters

HOST = "127.0.0.1"
PAGE_SIZE, FACES_PER_CARD = 60, 4
PREVIEW_SIDES = {"small": 480, "large": 1920}  # pixels
SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",  # no face is left in the browser's disk cache
}

type Json = dict[str, Any]

routes = Blueprint("review", __name__)
_suggestion_lock = threading.Lock()  # one training at a time


def create_app(path: Path, token: str, min_group_size: int) -> Flask:
    """Create the application for the library at `path`, with all its URLs under /`token`/."""
    mimetypes.add_type("text/javascript", ".js")  # Windows may have another type registered
    app = Flask(__name__, static_url_path=f"/{token}/static")
    app.config.update(LIBRARY_PATH=path, TOKEN=token, MIN_GROUP_SIZE=min_group_size)
    app.register_blueprint(routes, url_prefix=f"/{token}")
    return app


def serve_library(
    path: Path, port: int, min_group_size: int, open_browser: bool, on_start: Callable[[str], None]
) -> None:
    """Serve the page until interrupted. `on_start` gets its URL. A `port` of 0 is any free one."""
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # a page of tiles always queues
    token = secrets.token_urlsafe()
    server = waitress.create_server(create_app(path, token, min_group_size), host=HOST, port=port)
    url = f"http://{HOST}:{server.effective_port}/{token}/"
    with ExitStack() as stack:
        stack.callback(server.close)
        stack.enter_context(connect_database(path))  # or each request would recreate the logs
        on_start(url)
        if open_browser:
            # Other users can read a browser's command line, so it gets a private redirect file.
            # Its name is fixed, so that killed servers leave at most one behind.
            redirect = path.with_name(f"{path.name}-review.html")
            page = f'<meta http-equiv="refresh" content="0; url={html.escape(url)}">'
            write_bytes(redirect, page.encode(), private=True)
            stack.callback(redirect.unlink, missing_ok=True)
            uri = redirect.as_uri()  # opening it blocks until some browsers exit
            threading.Thread(target=webbrowser.open, args=[uri], daemon=True).start()
        server.run()


@routes.before_app_request
def check_request() -> None:
    """Reject a request for another host, from another origin, or without the token."""
    port, origin = request.environ["SERVER_PORT"], request.headers.get("Origin")
    host = request.headers.get("Host")
    if host not in (f"{HOST}:{port}", f"localhost:{port}"):
        abort(403, f"The Host header must be {HOST}:{port}.")
    if origin != f"http://{host}" and not (origin is None and request.method in ("GET", "HEAD")):
        abort(403, "The request must come from the review page.")
    token = request.path.split("/")[1]
    if not secrets.compare_digest(token.encode(), current_app.config["TOKEN"].encode()):
        abort(403, "Open the address that subspan library review has printed.")


@routes.after_app_request
def add_security_headers(response: Response) -> Response:
    """Add the `SECURITY_HEADERS` to every response."""
    response.headers.update(SECURITY_HEADERS)
    return response


@routes.app_errorhandler(HTTPException)
@routes.app_errorhandler(InputError)
@routes.app_errorhandler(OSError)
@routes.app_errorhandler(OverflowError)  # an integer that SQLite cannot hold
def report_error(error: Exception) -> tuple[Json, int]:
    """Return the message of an expected error as JSON."""
    if isinstance(error, HTTPException):
        return {"error": error.description}, error.code or 500
    return {"error": str(error)}, 400


@routes.get("/")
def get_page() -> Response:
    """Return the page itself."""
    return current_app.send_static_file("index.html")


@routes.get("/overview")
def get_overview() -> Json:
    """Return the people, the counts, and the action that can be undone."""
    with _open_database() as database:
        action = decisions.get_last_action(database)
        return queries.count_faces(database) | {
            "people": [person._asdict() for person in queries.list_people(database)],
            "last_action": action and action._asdict(),
        }


@routes.get("/groups")
def get_groups() -> Json:
    """Return a page of the unnamed groups, each with a few of its faces."""
    with _open_database() as database:
        groups, items = queries.list_groups(database, current_app.config["MIN_GROUP_SIZE"]), []
        offset, limit = _get_page_range()
        for group in groups[offset : offset + limit]:
            faces = queries.list_faces(database, "group", group.id, FACES_PER_CARD)
            items.append(group._asdict() | {"face_ids": [face.id for face in faces]})
    n_grouped, has_more = sum(group.n_faces for group in groups), offset + limit < len(groups)
    return {"items": items, "has_more": has_more, "n_groups": len(groups), "n_grouped": n_grouped}


@routes.get("/faces/<listing>")
def get_faces(listing: str) -> Json:
    """Return a page of one of the listings of faces, for the parameter `value`."""
    value, (offset, limit) = request.args.get("value"), _get_page_range()
    with _open_database() as database:
        selector = current_app.config["MIN_GROUP_SIZE"] if listing == "ungrouped" else value
        faces = queries.list_faces(database, listing, selector, limit + 1, offset)
    return {"items": list(map(_encode_face, faces[:limit])), "has_more": len(faces) > limit}


@routes.get("/face/<int:face_id>")
def get_photo_details(face_id: int) -> Json:
    """Return the size of a face's photo, and the faces in it or in that frame of its video."""
    with _open_database() as database:
        file = _get_face_file(database, face_id)
        faces = queries.list_faces(database, "photo", file["photo_id"])
    visible = [_encode_face(face) for face in faces if face.time == file["time"]]
    return {"width": file["width"], "height": file["height"], "faces": visible}


@routes.get("/face/<int:face_id>/tile.jpg")
def get_tile(face_id: int) -> Response:
    """Return a face's stored tile."""
    with _open_database() as database:
        query = "SELECT jpeg FROM thumbnails WHERE face_id = ?"
        row = database.execute(query, [face_id]).fetchone() or abort(404)
    return Response(row["jpeg"], mimetype="image/jpeg")


@routes.get("/face/<int:face_id>/<any(small, large):size>.jpg")
def get_preview(face_id: int, size: str) -> Response:
    """Return a face's photo as a new JPEG, if its file still has the indexed content."""
    with _open_database() as database:
        file = _get_face_file(database, face_id)
    if not is_unchanged(path := Path(os.fsdecode(file["path"])), file["signature"], file["digest"]):
        abort(404, "The photo has changed or moved. Index it again.")
    return Response(encode_preview(path, file["time"], PREVIEW_SIDES[size]), mimetype="image/jpeg")


@routes.post("/decisions/<any(name, reject, ignore, restore, regroup, rename):kind>")
def post_decision(kind: str) -> Json:
    """Apply a decision to the `faces`, `groups` or `people` of the JSON body, with its `name`."""
    name, people = _get_body().get("name", ""), _get_list("people", str)
    with _open_database(write=True) as database:
        face_ids = _get_list("faces", int)
        excluded = decisions.resolve_name(database, name) if kind == "name" else None
        for group_id in _get_list("groups", int):
            face_ids += queries.list_group_members(database, group_id, excluded)
        for person in people:
            face_ids += [face.id for face in queries.list_faces(database, "person", person)]
        if not face_ids:
            abort(409, "None of the selected faces can take that decision any more.")
        match kind:
            case "name":
                decisions.assign_name(database, face_ids, name)
            case "reject":
                decisions.reject_name(database, face_ids, name)
            case "ignore":
                decisions.ignore_faces(database, face_ids)
            case "restore":
                decisions.restore_faces(database, face_ids)
            case "regroup":
                decisions.regroup_faces(database, face_ids)
            case "rename":
                decisions.rename_person(database, people, name)
                return {"name": decisions.resolve_name(database, name)}
    return {}


@routes.post("/undo/<int:action_id>")
def post_undo(action_id: int) -> Json:
    """Undo the last action, if it is the one that the page shows."""
    with _open_database(write=True) as database:
        return decisions.undo_action(database, action_id)._asdict()


@routes.post("/suggestions")
def post_suggestions() -> Json:
    """Update the suggestions, and return whether they were outdated."""
    with _suggestion_lock, connect_database(current_app.config["LIBRARY_PATH"]) as database:
        return {"changed": update_suggestions(database)}


@contextmanager
def _open_database(write: bool = False) -> Iterator[Connection]:
    """Yield a connection to the application's library, inside a transaction."""
    path = current_app.config["LIBRARY_PATH"]
    with connect_database(path) as database, begin_transaction(database, write=write):
        yield database


def _get_page_range() -> tuple[int, int]:
    """Return the index and the number of the items that `offset` and `pages` request."""
    offset, n_pages = request.args.get("offset", 0, int), request.args.get("pages", 1, int)
    return max(offset, 0), max(n_pages, 1) * PAGE_SIZE


def _get_body() -> Json:
    """Return the JSON object in the request's body."""
    return request.json if isinstance(request.json, dict) else abort(400, "Expected a JSON object.")


def _get_list[T](key: str, item_type: type[T]) -> list[T]:
    """Return a copy of the list under `key` in the request's body, after checking its items."""
    items = _get_body().get(key, [])
    if not isinstance(items, list) or any(type(item) is not item_type for item in items):
        abort(400, f"{key!r} must be a list of {item_type.__name__}.")
    return list(items)


def _get_face_file(database: Connection, face_id: int) -> Any:
    """Return a face's time, with its photo's columns and those of a present file, or abort."""
    query = """
        SELECT photos.*, files.*, time FROM faces JOIN files USING (photo_id)
        JOIN photos ON photos.id = photo_id WHERE faces.id = ? AND is_present ORDER BY path
    """
    return database.execute(query, [face_id]).fetchone() or abort(404)


def _encode_face(face: queries.LibraryFace) -> Json:
    """Convert a face to JSON."""
    return face._asdict() | {"path": escape_control_characters(str(face.path))}
