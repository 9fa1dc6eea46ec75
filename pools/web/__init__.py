"""The way in for browsers and scripts: pages, the API, live updates and template tags."""
