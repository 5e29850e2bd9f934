"""The fleets' tables. DBOS keeps its own beside them."""

from sqlalchemy import Column, Double, ForeignKey, Index, Integer, MetaData, Table, UniqueConstraint

from fanfold.archive.tables import Number, Text

metadata = MetaData()

# The id is random, so a name that is used again inherits nothing.
fleets = Table(
    "fleets",
    metadata,
    Column("id", Text, primary_key=True),
    Column("workspace", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("creator", Text, nullable=False),
    Column("version", Integer, nullable=False),
    UniqueConstraint("workspace", "name"),
)

versions = Table(
    "fleet_versions",
    metadata,
    Column("fleet", Text, ForeignKey("fleets.id", ondelete="CASCADE"), primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("definition", Text, nullable=False),
    Column("author", Text, nullable=False),
    Column("created", Double, nullable=False),
)

runs = Table(
    "fleet_runs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("fleet", Text, ForeignKey("fleets.id", ondelete="CASCADE"), nullable=False),
    Column("key", Text, nullable=False),
    Column("event", Text, nullable=False),
    Column("sender", Text, nullable=False),
    Column("version", Integer, nullable=False),
    Column("created", Double, nullable=False),
    Column("state", Text, nullable=False),
    Column("outcome", Text, nullable=False),
    Column("conversation", Text),
    Column("turns", Integer, nullable=False),
    Column("seconds", Double, nullable=False),
    Column("attempt", Integer, nullable=False),
    Column("payer", Text),  # the account of whoever last set it going
    Column("claim", Text),  # only the worker that knows this may go on with it
    Column("briefing", Text),  # the memory as it stood when the run began
    UniqueConstraint("fleet", "key"),
    Index("ix_fleet_runs_created", "fleet", "created"),
)

# How far a run had got when it was last resumed. Its limits on turns and time count from there.
resumptions = Table(
    "fleet_resumptions",
    metadata,
    Column("run", Text, ForeignKey("fleet_runs.id", ondelete="CASCADE"), primary_key=True),
    Column("turns", Integer, nullable=False),
    Column("seconds", Double, nullable=False),
)

findings = Table(
    "findings",
    metadata,
    Column("memory", Text, primary_key=True),  # a fleet's or a workspace's account
    Column("key", Text, primary_key=True),
    Column("text", Text, nullable=False),
    Column("author", Text, nullable=False),
    Column("updated", Double, nullable=False),
)

# Which of a person's conversations are setup chats, and for a fleet of which name.
setups = Table(
    "fleet_setups",
    metadata,
    Column("conversation", Text, primary_key=True),
    Column("owner", Text, nullable=False, index=True),
    Column("name", Text, nullable=False),
)

setup_states = Table(
    "fleet_setup_states",
    metadata,
    Column("conversation", Text, primary_key=True),
    Column("upstream", Text, nullable=False),  # by name, for a new fleet; "" is the usual one
    Column(
        "reviewed", Integer, nullable=False
    ),  # messages whose proposals are saved or passed over
)

workers = Table(
    "fleet_workers",
    metadata,
    Column("id", Text, primary_key=True),
    Column("beats", Number),  # null once it has left
)
