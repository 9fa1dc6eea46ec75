"""What pages share: live updates, charts, exports and links."""
