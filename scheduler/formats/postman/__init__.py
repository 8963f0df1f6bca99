"""Postman collections, with their variables, an environment and a data table."""
