"""Upstream has no trigger for rolling a MachinePool, so the worker replaces its machines."""
