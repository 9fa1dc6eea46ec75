"""`get`, `wait` and `campaign`: clients of a dashboard's API. They load no Django and need no data folder."""
