"""The way in for browsers and scripts.

pages/ has the views, api/ the JSON API, live/ the updates of open pages, and templating/ what templates
call. urls.py lists every page. The other modules here serve several of those.
"""
