"""Gives each problem a life: opened, worsened, acknowledged, closed. docs/history.md describes it."""
