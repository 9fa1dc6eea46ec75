"""The pages, in a folder for each part of the navigation."""
