"""Reads the mirror for one caller, within their scope. Start at `view.FleetView`."""
