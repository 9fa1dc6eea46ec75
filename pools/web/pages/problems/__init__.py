"""The Problems pages."""
