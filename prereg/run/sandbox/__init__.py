"""Confining the code that an audit runs.

``launcher`` decides what a command may touch, and writes that down as an ``order``. A ``keeper`` process carries the
order out with one of the system's mechanisms. The keeper starts often, so its modules import little.
"""
