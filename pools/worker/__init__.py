"""What a Celery worker runs: the mirrors, the periodic tasks, and the supervisor that sends them."""
