"""Rollout campaigns that repeat: their schedules, and the start of each run."""
