"""Carries out a confirmed campaign, one pass at a time."""
