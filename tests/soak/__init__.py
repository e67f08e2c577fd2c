"""Long random chats that are killed and resumed: `make soak`.

Each life is a child process, in which a `User` makes random moves, checks the cache against the
chat after every line, and reports what is finished. The parent holds the store to those reports.
"""
