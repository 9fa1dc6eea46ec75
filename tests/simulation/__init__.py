"""A seeded story of faults, played through the simulated controllers and the product's own pipeline.

Only `dashboard.py` imports the product. `truth.py` says what happened, and `checks/` compares the two.
`acting/` plays stories in which people also change the fleet through the product.
"""
