"""How pools are doing, and why. Everything here is a function of records and the time."""
