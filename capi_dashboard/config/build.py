"""Turns checked values into Django's settings."""

from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import environ

from capi_dashboard.config import data_folder
from capi_dashboard.signin import settings as signin

PACKAGE = Path(__file__).resolve().parent.parent
# A wheel holds templates/ and static/ inside the package; a checkout has them beside it.
ASSETS = PACKAGE if (PACKAGE / "templates").is_dir() else PACKAGE.parent

# Plotly adds an empty <style> element and fills it through the CSSOM: this is the empty string's hash.
PLOTLY_STYLE = "'sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU='"


def django_settings(values: dict[str, Any]) -> dict[str, Any]:
    data_folder.prepare(values["DATA_DIR"])
    return {
        **values,
        **_application(),
        **_storage(values),
        **_addresses(values),
        **_logging(values),
        **signin.settings(values),
    }


def _application() -> dict[str, Any]:
    return {
        "ROOT_URLCONF": "capi_dashboard.urls",
        "WSGI_APPLICATION": "capi_dashboard.wsgi.application",
        "TIME_ZONE": "UTC",
        "USE_I18N": False,
        "INSTALLED_APPS": [
            "capi_dashboard",
            "pools.web",
            "pools.access",
            "pools.actions",
            "pools.campaigns",
            "pools.fleet",
            "pools.history",
            "pools.history.rollouts",
            "pools.notifications",
            "django.contrib.auth",
            "django.contrib.contenttypes",
            "django.contrib.messages",
            "django.contrib.sessions",
            "django.contrib.staticfiles",
            "django_htmx",
            "ninja",
            *signin.INSTALLED_APPS,
        ],
        "MIDDLEWARE": [
            "capi_dashboard.web.probes.ProbeMiddleware",
            "django.middleware.security.SecurityMiddleware",
            "whitenoise.middleware.WhiteNoiseMiddleware",
            "capi_dashboard.logs.RequestLogMiddleware",
            "django.middleware.gzip.GZipMiddleware",
            "csp.middleware.CSPMiddleware",
            "django.middleware.clickjacking.XFrameOptionsMiddleware",
            "capi_dashboard.web.errors.ErrorMiddleware",
            "capi_dashboard.web.limits.BodyLimitMiddleware",
            "django.contrib.sessions.middleware.SessionMiddleware",
            "django.middleware.common.CommonMiddleware",
            "django.middleware.csrf.CsrfViewMiddleware",
            "django.contrib.auth.middleware.AuthenticationMiddleware",
            "django.contrib.messages.middleware.MessageMiddleware",
            "django_htmx.middleware.HtmxMiddleware",
            *signin.MIDDLEWARE,
            "capi_dashboard.web.limits.RateLimitMiddleware",
        ],
        "TEMPLATES": [
            {
                "BACKEND": "django.template.backends.jinja2.Jinja2",
                "DIRS": [ASSETS / "templates"],
                "OPTIONS": {
                    "environment": "pools.web.templating.environment.create",
                    "context_processors": [
                        "django.contrib.messages.context_processors.messages",
                        "pools.web.context.site",
                        "pools.web.templating.csrf.one_token",
                    ],
                },
            }
        ],
        "STATICFILES_DIRS": [ASSETS / "static"],
        "STATICFILES_FINDERS": [
            "django.contrib.staticfiles.finders.FileSystemFinder",
            "capi_dashboard.web.assets.LibraryFinder",
        ],
        "STORAGES": {"staticfiles": {"BACKEND": "capi_dashboard.web.assets.Storage"}},
        "CSRF_FAILURE_VIEW": "capi_dashboard.web.errors.csrf_failure",
        "CONTENT_SECURITY_POLICY": {
            "DIRECTIVES": {
                "default-src": ["'self'"],
                "script-src": ["'self'"],
                "style-src": ["'self'", PLOTLY_STYLE],
                "img-src": ["'self'", "data:"],
                "object-src": ["'none'"],
                "base-uri": ["'none'"],
                "frame-ancestors": ["'none'"],
            }
        },
    }


def _storage(values: dict[str, Any]) -> dict[str, Any]:
    folder = values["DATA_DIR"]
    cache: dict[str, Any] = {"BACKEND": "django.core.cache.backends.locmem.LocMemCache"}
    if values["REDIS_URL"]:
        cache = {
            "BACKEND": "django.core.cache.backends.redis.RedisCache",
            # In a list, or Django would split the Sentinels' addresses at their commas.
            "LOCATION": [values["REDIS_URL"]],
            "KEY_PREFIX": "capi-cache",
            "OPTIONS": {
                "pool_class": "pools.fleet.redis_pools.CachePool",
                "socket_timeout": 2,
                "socket_connect_timeout": 2,
            },
        }
    return {
        "SECRET_KEY": values["SECRET_KEY"] or data_folder.secret_key(folder),
        "DATABASES": {"default": _database(values["DATABASE_URL"], folder)},
        "DEFAULT_AUTO_FIELD": "django.db.models.BigAutoField",
        "CACHES": {"default": cache},
        "STATIC_ROOT": folder / "static",
        # Room for 1,000 machines and 1,000 clusters with the longest names.
        # web/limits.py holds routes that take no list to MAX_BODY_BYTES.
        "DATA_UPLOAD_MAX_MEMORY_SIZE": max(values["MAX_BODY_BYTES"], 2 * 1024 * 1024),
        "DATA_UPLOAD_MAX_NUMBER_FIELDS": 2000,
    }


def _database(url: str, folder: Path) -> dict[str, Any]:
    database: dict[str, Any] = (
        environ.Env.db_url_config(url)
        if url
        else {"ENGINE": "django.db.backends.sqlite3", "NAME": str(data_folder.sqlite_file(folder))}
    )
    if database["ENGINE"].endswith("sqlite3"):
        # IMMEDIATE takes the write lock at BEGIN, where SQLite waits for it instead of failing at once.
        options = {
            "transaction_mode": "IMMEDIATE",
            "timeout": 20,
            "init_command": "PRAGMA journal_mode=WAL",
        }
    else:
        options = {"connect_timeout": 5, "tcp_user_timeout": 15_000}
    return {
        "CONN_MAX_AGE": 300,
        "CONN_HEALTH_CHECKS": True,
        **database,
        "OPTIONS": {**options, **database.get("OPTIONS", {})},
    }


def _addresses(values: dict[str, Any]) -> dict[str, Any]:
    public = urlsplit(values["PUBLIC_URL"])
    tls = public.scheme == "https"
    hosts = [public.hostname, values["HOST"], *values["ALLOWED_HOSTS"], "localhost", "127.0.0.1", "::1"]
    return {
        "ALLOWED_HOSTS": [f"[{host}]" if host.count(":") > 1 else host for host in hosts if host],
        "CSRF_TRUSTED_ORIGINS": [f"{public.scheme}://{public.netloc}"] if public.netloc else [],
        "FORCE_SCRIPT_NAME": public.path or None,
        "STATIC_URL": f"{public.path}/static/",
        # Browsers share cookies between ports, and the demo may run beside the real thing.
        "SESSION_COOKIE_NAME": "capi_demo_session" if values["SIMULATED"] else "capi_session",
        "SESSION_COOKIE_PATH": public.path or "/",
        "CSRF_COOKIE_PATH": public.path or "/",
        "SESSION_COOKIE_SECURE": tls,
        "CSRF_COOKIE_SECURE": tls,
        "SECURE_PROXY_SSL_HEADER": ("HTTP_X_FORWARDED_PROTO", "https") if tls else None,
        "SECURE_SSL_REDIRECT": tls,
        "SECURE_SSL_HOST": public.netloc if tls else None,
        # Prometheus scrapes each Pod directly.
        "SECURE_REDIRECT_EXEMPT": [r"(^|/)metrics$"],
        "SECURE_HSTS_SECONDS": values["HSTS_SECONDS"] if tls else 0,
        "SECURE_HSTS_INCLUDE_SUBDOMAINS": True,
        "SECURE_HSTS_PRELOAD": True,
        "ALLAUTH_TRUSTED_PROXY_COUNT": values["TRUSTED_PROXIES"],
    }


def _logging(values: dict[str, Any]) -> dict[str, Any]:
    formatter = "JsonFormatter" if values["LOG_FORMAT"] == "json" else "TextFormatter"
    ours = {"level": values["LOG_LEVEL"].upper()}
    return {
        "LOGGING": {
            "version": 1,
            "disable_existing_loggers": False,
            "formatters": {"line": {"()": f"capi_dashboard.logs.{formatter}"}},
            "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "line"}},
            # Libraries stay at WARNING: their debug output can hold credentials.
            "root": {"handlers": ["stderr"], "level": "WARNING"},
            "loggers": {
                "capi_dashboard": ours,
                "pools": ours,
                "topology": ours,
                "django": {"handlers": [], "level": "WARNING"},
                # It quotes paths, and a sign-in link's path is a secret. RequestLogMiddleware logs routes.
                "django.request": {"level": "CRITICAL"},
                "gunicorn.error": {"handlers": [], "level": "WARNING", "propagate": True},
            },
        }
    }
