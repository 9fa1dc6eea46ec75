"""A seeded story of faults, played through the simulated controllers and the product's own pipeline.

Only `dashboard.py` imports the product. `truth.py` says what happened, and `checks/` compares the two.
"""
