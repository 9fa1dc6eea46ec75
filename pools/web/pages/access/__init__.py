"""The admin's pages: grants, tokens and accounts."""
