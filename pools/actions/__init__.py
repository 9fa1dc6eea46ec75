"""Every write to a cluster: planned, previewed, confirmed, verified and logged."""
