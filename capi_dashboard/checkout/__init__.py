"""`apply-changes`: makes the changes that await a commit in a checkout. It loads no Django and runs no Git.

`builds` works out what Kustomize would make of a folder, and where each value is written. `applying` edits
those places, and builds again to prove that nothing else changed.
"""
