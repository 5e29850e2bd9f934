"""The team's tables. An archive gets them only when it is first used for a team."""

from sqlalchemy import Column, Double, ForeignKey, MetaData, Table, UniqueConstraint

from fanfold.archive.tables import Text

metadata = MetaData()

workspaces = Table("workspaces", metadata, Column("name", Text, primary_key=True))

# One person in one workspace. The id is random, so a name that is used again inherits nothing.
people = Table(
    "people",
    metadata,
    Column("id", Text, primary_key=True),
    Column("workspace", Text, ForeignKey("workspaces.name"), nullable=False),
    Column("name", Text, nullable=False),
    Column("role", Text, nullable=False),
    UniqueConstraint("workspace", "name"),
)

keys = Table(
    "keys",
    metadata,
    Column("id", Text, primary_key=True),
    Column("digest", Text, nullable=False, unique=True),
    Column("person", Text, ForeignKey("people.id", ondelete="CASCADE"), nullable=False, index=True),
    Column("kind", Text, nullable=False),  # key, invitation or session
    Column("parent", Text, ForeignKey("keys.id", ondelete="CASCADE"), index=True),  # a session's
    Column("created", Double, nullable=False),
    Column("expires", Double),
)

# Which replica is writing a summary. A claim runs out, since its replica may die.
claims = Table(
    "summary_claims",
    metadata,
    Column("work", Text, primary_key=True),
    Column("by", Text, nullable=False),
    Column("until", Double, nullable=False),
)

# The console's forms that have been acted on, by a hash of each.
sent_forms = Table(
    "sent_forms",
    metadata,
    Column("key", Text, primary_key=True),
    Column("at", Double, nullable=False, index=True),
)
