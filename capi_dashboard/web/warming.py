"""Does once, before the web processes fork, what each would otherwise do during someone's first pages."""

from pathlib import Path

from django.conf import settings
from django.template.loader import get_template
from django.urls import reverse


def warm_up() -> None:
    reverse("fleet")  # Compiles every route.
    for folder in map(Path, settings.TEMPLATES[0]["DIRS"]):
        for file in folder.rglob("*.html"):
            get_template(file.relative_to(folder).as_posix())
