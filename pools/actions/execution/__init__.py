"""Carries out confirmed plans: leases, writes and verification."""
