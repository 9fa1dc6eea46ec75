from django.urls import include, path

from capi_dashboard.web import errors
from capi_dashboard.web.api import api
from capi_dashboard.web.metrics import metrics

urlpatterns = [
    path("api/v1/", api.urls),
    path("metrics", metrics, name="metrics"),
    path("", include("capi_dashboard.signin.urls")),
    path("", include("pools.web.urls")),
]

handler400 = errors.bad_request
handler403 = errors.forbidden
handler404 = errors.not_found
handler500 = errors.server_error
