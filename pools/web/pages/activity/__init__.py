"""The action dialog, the action log and the timeline."""
