"""Checks a program and makes it simpler, before anything is known of its devices."""
