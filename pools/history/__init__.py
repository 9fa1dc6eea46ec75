"""What happened, when and why: rollouts, machines that are gone, problems and the timeline."""
