"""Settings, commands, servers and the demo."""
