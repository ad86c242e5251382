"""Decides where each op runs.

`place` applies the `rules` to the ops whose `mobilities` let them move, and `partition` adds regions and
transfers. For `auto`, a `problem` with its `costs` and its `footprint` goes to the `solver`.
"""
