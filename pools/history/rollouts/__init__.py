"""Keeps the history of rollouts in SQL, and reads it back."""
