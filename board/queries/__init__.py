"""Answers to questions about sessions. Pages, routes and commands only parse parameters and present the answers.

`interface` lists the questions, and `results` has the plain data that answers them. `local` answers from this
machine's logs. The other modules (search syntax, snippets and export formats) suit any implementation.
"""
