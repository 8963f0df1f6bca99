"""The run file: one SQLite database. Every SQL statement is in this package.

`schema` has the tables and their rows, and `meta` the single values. `file` opens and reads,
`writer` writes, and `owner` guards the file while it is written. The other modules each answer one
kind of question, with typed rows.
"""
