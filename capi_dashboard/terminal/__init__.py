"""For the commands that call a dashboard's API. They load no Django and need no data folder."""
