"""Chooses the layouts and algorithms that suit each op's device, before fusion."""
