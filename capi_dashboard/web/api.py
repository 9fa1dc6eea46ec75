"""The JSON API's root. Callers are authenticated by middleware, before they get here."""

from typing import Any

from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from ninja import NinjaAPI
from ninja.errors import HttpError, ValidationError
from ninja.openapi.docs import DocsBase
from ninja.openapi.schema import OpenAPISchema

from capi_dashboard.web.errors import error_response, message_of, refusal_response
from pools.actions.api import router as actions_router
from pools.api import router as pools_router
from pools.rollouts.api import router as rollouts_router
from pools.source.errors import DomainError

DESCRIPTION = """Send `Authorization: Bearer TOKEN`; `capi-dashboard token` makes one. On this page your
session is used, and **Try it out** acts on real clusters.

Lists are `{"items": [], "count": N}`, and take `limit` (up to 1,000) and `offset`.
Every error is `{"error": {"code": "…", "message": "…"}}`."""


class LocalDocs(DocsBase):
    """Swagger UI from our own static files, with the session's CSRF token."""

    def render_page(self, request: HttpRequest, api: NinjaAPI, **kwargs: Any) -> HttpResponse:
        # The validator is a service on the internet.
        swagger = {
            "url": self.get_openapi_url(api, kwargs),
            "deepLinking": True,
            "validatorUrl": None,
            "defaultModelsExpandDepth": 0,
        }
        return render(request, "api_docs.html", {"swagger": swagger})


class API(NinjaAPI):
    def get_openapi_schema(self, **kwargs: Any) -> OpenAPISchema:
        """Adds what Ninja cannot know, since middleware does it: the token, and the errors."""
        schema = super().get_openapi_schema(**kwargs)
        schema["security"] = [{"token": []}]
        schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        text = {"type": "string"}
        error = {"properties": {"error": {"properties": {"code": text, "message": text}}}}
        response = {"description": "Error", "content": {"application/json": {"schema": error}}}
        for operations in schema["paths"].values():
            for operation in operations.values():
                operation["responses"]["default"] = response
        return schema


api = API(
    title="CAPI Dashboard API", version="1", description=DESCRIPTION, docs=LocalDocs(), urls_namespace="api"
)
for router in (pools_router, actions_router, rollouts_router):
    api.add_router("", router)


@api.exception_handler(DomainError)
def _refused(request: HttpRequest, error: DomainError) -> HttpResponse:
    return refusal_response(request, error)


@api.exception_handler(HttpError)
def http_error(request: HttpRequest, error: HttpError) -> HttpResponse:
    """A subclass of HttpError may give a more exact `code` than its status implies."""
    return error_response(request, error.status_code, error.message, getattr(error, "code", ""))


@api.exception_handler(Http404)
def not_found(request: HttpRequest, error: Http404) -> HttpResponse:
    return error_response(request, 404, message_of(error))


@api.exception_handler(PermissionDenied)
def forbidden(request: HttpRequest, error: PermissionDenied) -> HttpResponse:
    return error_response(request, 403, message_of(error))


@api.exception_handler(ValidationError)
def invalid(request: HttpRequest, error: ValidationError) -> HttpResponse:
    faults = [f"{_field(fault['loc'])}: {fault['msg']}" for fault in error.errors[:10]]
    return error_response(request, 422, "; ".join(faults))


def _field(location: tuple[str | int, ...]) -> str:
    # A body's fields come after the name of the view's argument, which means nothing to the caller.
    parts = location[2:] if location[0] == "body" else location[-1:]
    return ".".join(map(str, parts)) or "body"
