"""What each machine and pool is doing, decided once. Everything above reads these answers."""
