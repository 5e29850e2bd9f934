"""The team server: workspaces, people and their keys, and who may use which route.

`Team.api`, `Team.page` and `Team.route` each add a route with a `Rule`. The gate refuses one that
has none, and tests/team/test_walk.py calls every route as each wrong person. What belongs to
someone else gets the same answer as what doesn't exist.
"""
