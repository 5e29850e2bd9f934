PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

.PHONY: demo test soak bench test-install test-clients lint lock test-recipes lock-recipes

$(READY): requirements.lock pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --requirement requirements.lock
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-deps --editable .
	$(BIN)/python -m compileall -q src
	touch $@

demo: $(READY)
	FANFOLD_HOME=.demo $(BIN)/fanfold compact examples/session.json
	@echo "To try those here: export FANFOLD_HOME=$(CURDIR)/.demo PATH=$(CURDIR)/$(BIN):\$$PATH"

test: $(READY)
	$(BIN)/pytest --numprocesses auto $(PYTEST_FLAGS)

soak: $(READY)
	$(BIN)/pytest -m soak --no-skips -s tests/faults

bench: $(READY)
	$(BIN)/python benchmarks/run.py $(DOORS)

# Needs uv. PYTHONS lists the interpreters to install with, the oldest first.
test-install: $(READY)
	FANFOLD_TEST_PYTHONS="$(PYTHONS)" $(BIN)/pytest -m install --no-skips -sv tests/install

# Needs the coding agents themselves on the PATH: see docs/development.md. They run with no
# network but loopback, since one that ignores a setting would call its vendor.
test-clients: $(READY)
	unshare --map-root-user --net sh -c 'ip link set lo up && $(BIN)/pytest -m clients --no-skips'

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lock:
	uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file requirements.lock

# The frameworks in docs/recipes.md are large, so they get an environment of their own.
.venv-recipes/.installed: tests/library/recipes.lock pyproject.toml
	$(PYTHON) -m venv .venv-recipes
	.venv-recipes/bin/python -m pip install --quiet --disable-pip-version-check --requirement $<
	.venv-recipes/bin/python -m pip install --quiet --disable-pip-version-check --no-deps --editable .
	touch $@

tests/library/node/node_modules: tests/library/node/package-lock.json
	npm ci --silent --ignore-scripts --prefix $(@D)

# Needs Node 24 on the PATH.
test-recipes: .venv-recipes/.installed tests/library/node/node_modules
	.venv-recipes/bin/pytest -m recipes --no-skips tests/library/test_docs.py

lock-recipes:
	uv pip compile pyproject.toml tests/library/recipes.in --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file tests/library/recipes.lock
	npm install --package-lock-only --omit-lockfile-registry-resolved --prefix tests/library/node
