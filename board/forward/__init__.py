"""Copies this home's sessions to another board. It is imported only once `board forward` has named one."""
