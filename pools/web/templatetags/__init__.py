"""Tags and filters, which only show. Views do the fetching, and check roles and guards."""
