"""Reads Cluster API's objects into records, joins them, and mirrors them in Redis."""
