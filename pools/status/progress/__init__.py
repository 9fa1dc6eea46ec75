"""How far a pool's rollout has come. Everything here is a function of records and the time."""
