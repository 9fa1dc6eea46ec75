"""What templates call. It only shows: views do the fetching, and check roles and guards."""
