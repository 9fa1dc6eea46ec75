"""Stories in which people run actions and campaigns, among faults.

Only `product.py` and `api_server.py` import the product. `ledger.py` says what happened to the machines,
and `checks.py` compares that with what the previews and the outcomes said.
"""
