"""Executors, which carry out admitted Migrations."""
