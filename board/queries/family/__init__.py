"""Answers about one family, from its folded logs. Every store shares this code, by giving it `SessionReader`s.

A family is passed as a list of readers, with its root first.
"""
