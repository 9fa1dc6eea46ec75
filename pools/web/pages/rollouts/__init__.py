"""The pages of rollouts, and the upgrade report."""
