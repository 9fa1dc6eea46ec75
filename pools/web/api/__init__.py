"""The JSON API's routes and schemas."""
