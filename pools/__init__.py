"""The product. Each folder is one layer, and docs/architecture.md gives their order."""
