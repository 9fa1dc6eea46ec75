"""The pages of the fleet, and of each cluster, pool and machine."""
