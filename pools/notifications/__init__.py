"""Routes, the outbox, and delivery."""
