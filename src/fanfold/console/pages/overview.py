"""All of an owner's conversations, their spending, and search."""

import time
from datetime import date, timedelta

import sqlalchemy as sa
from aiohttp import web

from fanfold.archive import tables
from fanfold.archive.conversations import LISTED
from fanfold.archive.listing import count_folds, in_families, name_other_owners
from fanfold.archive.records import Conversation
from fanfold.archive.statements import records
from fanfold.console import charts
from fanfold.console.site import PageRequest

PER_PAGE = 30
MOST_HITS = 50


def overview(request: PageRequest) -> web.Response:
    context, owner, c = request.context, request.viewer.owner, tables.conversations.c
    changes = sa.select(
        sa.select(sa.func.count()).where(c.owner == owner, LISTED).scalar_subquery(),
        sa.select(sa.func.max(c.updated)).where(c.owner == owner).scalar_subquery(),
        sa.select(sa.func.max(tables.calls.c.at)).filter_by(owner=owner).scalar_subquery(),
    )
    total, *latest = context.read(lambda db: db.execute(changes).one())
    # Only whoever runs the server may learn of other owners, and a team's members never do.
    wondering = request.viewer.may_configure and not total
    others = context.read(lambda db: name_other_owners(db, owner)) if wondering else ""
    minute = time.time() // 60  # "5 min ago" ages too
    stamp = "-".join(map(str, (total, *latest, hash(others), minute)))
    if request.unchanged(stamp):
        return web.Response(status=204)

    pages = max(1, -(-total // PER_PAGE))
    page = min(max(1, request.number("page", 1)), pages)
    query = tables.conversations.select().filter_by(owner=owner).where(LISTED)
    query = query.order_by(c.updated.desc()).limit(PER_PAGE).offset((page - 1) * PER_PAGE)
    listed = context.read(lambda db: records(Conversation, db.execute(query)))
    ids = [found.id for found in listed]
    today = date.today()
    since = time.mktime((today - timedelta(charts.DAYS - 1)).timetuple())
    usage = context.usage(owner=owner, since=since)
    return request.render(
        "overview.html",
        stamp=stamp,
        total=total,
        others=others,
        page=page,
        pages=pages,
        listed=list(in_families(listed)),
        folds=context.read(lambda db: count_folds(db, ids)),
        totals=context.totals(ids),
        usage=usage,
        days=charts.DAYS,
        series=charts.SERIES,
        chart=charts.spending(usage, today),
    )


def search(request: PageRequest) -> web.Response:
    query, context = request.http.query.get("q", "").strip(), request.context
    hits = context.search(query, owner=request.viewer.owner, limit=MOST_HITS) if query else []
    c = tables.conversations.c
    titles = sa.select(c.id, c.title).where(c.id.in_([hit.conversation for hit in hits]))
    return request.render(
        "search.html",
        query=query,
        hits=hits,
        most=MOST_HITS,
        titles=context.read(lambda db: {row.id: row.title for row in db.execute(titles)}),
    )
