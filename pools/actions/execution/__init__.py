"""Carries out confirmed plans: claims, writes and verification."""
