"""For the templates that show problems."""

from django import template

from pools.web.links import sighting_url

register = template.Library()
register.filter("place_url", sighting_url)
