"""Whether each provider's controller is running, from its Deployment and its leader Lease."""
