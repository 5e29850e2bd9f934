"""Column types that hold the same values on SQLite and PostgreSQL."""

import sqlalchemy as sa

_ESCAPE = "\uffff"  # reserved by Unicode for a program's own use


class _WithNul(sa.TypeDecorator[str]):
    """PostgreSQL refuses NUL in text, so there it is stored escaped."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and value.replace(_ESCAPE, f"{_ESCAPE}1").replace("\0", f"{_ESCAPE}0")

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and value.replace(f"{_ESCAPE}0", "\0").replace(f"{_ESCAPE}1", _ESCAPE)


Text = sa.Text().with_variant(_WithNul(), "postgresql")
Number = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
