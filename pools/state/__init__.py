"""What each machine and pool is doing, decided once. Health, rollouts, actions and pages read it."""
