"""Hexir."""
