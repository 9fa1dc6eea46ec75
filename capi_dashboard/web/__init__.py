"""What every page depends on: probes, limits, error pages, static files, metrics and the API root."""
