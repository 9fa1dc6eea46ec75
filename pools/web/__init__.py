"""The way in for browsers and scripts.

pages/ has the views, api/ the JSON API, live/ the updates of open pages, and templatetags/ what templates
load. urls.py lists every page. The other modules here serve several of those.
"""
