"""The ASGI application. Browsers poll it, so a slow one only asks less often, and nothing queues for it."""

import asyncio
import gzip
import json
import secrets
from functools import cache, partial
from importlib.resources import files
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic_core import to_json
from starlette.applications import Starlette
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from crbtrack.serving.access import Access
from crbtrack.serving.board import Board
from crbtrack.serving.documents import events_document, sightings, site_document, state_document
from crbtrack.serving.metrics import registry_of
from crbtrack.serving.pictures import frame_jpeg, plan_jpeg
from crbtrack.serving.rationing import Ration

# Shares of one core. Documents are made by Python, which holds up tracking meanwhile; pictures are not.
DOCUMENTS_SHARE, PICTURES_SHARE = 0.04, 0.1
TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'",
    "cross-origin-resource-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cache-control": "no-store",
}
CHALLENGE = {"www-authenticate": "Bearer"}


class Application:
    def __init__(self, board: Board, access: Access) -> None:
        self._board, self._access, self._registry = board, access, registry_of(board)
        self._run = secrets.token_hex(4)  # tells a page that has been left open of a restart
        self._site = _packed(site_document(board.site, board.cameras) | {"run": self._run})
        self._documents, self._pictures = Ration(DOCUMENTS_SHARE), Ration(PICTURES_SHARE)
        self._plan_jpeg, self._plan_turn = cache(plan_jpeg), asyncio.Lock()
        self._files = {
            f"/{file.name}": partial(Response, file.read_bytes(), media_type=TYPES[ending])
            for file in (files(__package__) / "page").iterdir()
            if (ending := file.name.rpartition(".")[2]) in TYPES
        }
        self._page = self._files.pop("/index.html")
        routes = {
            "/": self._index,
            "/api/site": self._site_document,
            "/api/state": self._state,
            "/api/events": self._events,
            "/api/plan/{storey:int}": self._plan,
            "/api/picture": self._picture,
            "/metrics": self._metrics,
        }
        self._routes = Starlette(routes=[Route(path, endpoint) for path, endpoint in routes.items()])

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        await self._answerer(scope)(scope, receive, send_guarded)

    def _answerer(self, scope: Scope) -> ASGIApp:
        """Only the page's own files, which hold nothing of the site, need no token."""
        headers = Headers(scope=scope)
        if refusal := self._access.refusal(headers, (scope.get("server") or [""])[0]):
            return PlainTextResponse(refusal, 403)
        if scope["method"] not in ("GET", "HEAD"):
            return PlainTextResponse("This server is read-only.", 405, {"allow": "GET, HEAD"})
        if scope["path"] in self._files:
            return self._files[scope["path"]]()
        if self._access.admits(headers):
            return self._routes
        if scope["path"] == "/":  # the page then asks for the token
            return self._page(401, CHALLENGE)
        return PlainTextResponse("Send the token, as Authorization: Bearer TOKEN.", 401, CHALLENGE)

    async def _index(self, _: Request) -> Response:
        return self._page()

    async def _site_document(self, request: Request) -> Response:
        return _json_response(request, self._site)

    async def _state(self, request: Request) -> Response:
        def job() -> tuple[bytes, bytes]:
            return _packed(state_document(self._board) | {"run": self._run})

        return _json_response(request, await self._documents.get("state", job))

    async def _events(self, request: Request) -> Response:
        query = request.query_params.get("tag"), request.query_params.get("find", "")
        packed = await self._documents.get(query, lambda: _packed(events_document(self._board, *query)))
        return _json_response(request, packed)

    async def _metrics(self, _: Request) -> Response:
        text = await self._documents.get("metrics", lambda: generate_latest(self._registry))
        return Response(text, media_type=CONTENT_TYPE_LATEST)

    async def _plan(self, request: Request) -> Response:
        floors, storey = self._board.site.floors, request.path_params["storey"]
        if storey < len(floors) and floors[storey].picture:
            async with self._plan_turn:  # a scan may take a gigabyte to read
                if jpeg := await asyncio.to_thread(self._plan_jpeg, floors[storey].picture):
                    return Response(jpeg, media_type="image/jpeg")
        return PlainTextResponse("This floor has no picture.", 404)

    async def _picture(self, request: Request) -> Response:
        """Only a camera that has the tag in view is shown: the best one, or the one that is asked for."""
        tag, camera = request.query_params.get("tag", ""), request.query_params.get("camera")

        def job() -> tuple[bytes | str, dict[str, str]]:
            posted = self._board.posted
            tracks = [one for one in sightings(posted).get(tag, ()) if camera in (None, one.camera)]
            for track in tracks:
                if (image := posted.views[track.camera].frame.image).size:
                    about = {"camera": track.camera, "state": track.state, "time_s": track.time_s}
                    about["box"] = [round(float(side), 1) for side in track.box]
                    return frame_jpeg(image, track), {"crbtrack-track": json.dumps(about)}
            return "This camera gives boxes, but no pictures." if tracks else "No camera sees this tag.", {}

        body, headers = await self._pictures.get((tag, camera), job)
        return Response(body, 200, headers, "image/jpeg") if headers else PlainTextResponse(body, 404)


def _packed(document: Any) -> tuple[bytes, bytes]:
    """Plain, and compressed."""
    text = to_json(document, inf_nan_mode="null")  # several times as fast with numbers as the json module
    return text, gzip.compress(text, 1)


def _json_response(request: Request, packed: tuple[bytes, bytes]) -> Response:
    if "gzip" in request.headers.get("accept-encoding", ""):
        return Response(packed[1], 200, {"content-encoding": "gzip"}, "application/json")
    return Response(packed[0], media_type="application/json")
