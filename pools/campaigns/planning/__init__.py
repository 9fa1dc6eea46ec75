"""Works out the steps of a campaign from the mirror. It sends nothing to a cluster."""
