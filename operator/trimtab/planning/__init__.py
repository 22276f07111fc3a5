"""Deciding where workloads go. docs/architecture.md describes the layers, and how to add a rule type or a goal."""
