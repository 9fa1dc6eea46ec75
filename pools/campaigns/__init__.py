"""Waves of actions across the fleet."""
