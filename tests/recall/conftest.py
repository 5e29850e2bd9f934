from support.postgres import database, postgres  # noqa: F401
