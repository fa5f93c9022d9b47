"""Answers to questions about sessions. Pages, routes and commands only parse parameters and present the answers.

`interface` lists the questions, and `results` has the plain data that answers them. `local` answers from this
machine's logs. The other modules suit any implementation: `family` answers about one family from its folded logs,
and the rest hold the search syntax, snippets and export formats.
"""
