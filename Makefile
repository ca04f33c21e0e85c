# Each target sets up .venv first. It needs python3 (any recent one) or uv; uv finds or fetches Python 3.12.
UV := $(or $(shell command -v uv),.tools/bin/uv)
BIN := .venv/bin
ROOT := $(if $(filter 0,$(shell id -u)),,sudo)

.PHONY: demo test pytest browser lint ruff install actor

demo: install
	$(BIN)/robot-rl demo $(ARGS)

# mypy takes a minute, and so runs beside the tests.
test: ruff browser actor
	$(MAKE) --no-print-directory --jobs 2 lint pytest

# A third worker keeps two cores busy while a test waits in real time.
# Without cached bytecode, each process that a test starts would compile the package anew.
pytest: install
	OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --numprocesses 3 --dist loadfile \
		--no-loadscope-reorder $(ARGS)

# The console is tested in a real one.
browser:
	@command -v chromium > /dev/null || { $(ROOT) apt-get update -q && $(ROOT) apt-get install -qy chromium; }

lint: ruff
	$(BIN)/mypy
	$(BIN)/lint-imports

ruff: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

install: .venv/installed

include $(wildcard make/*.mk)

.venv/installed: pyproject.toml constraints.txt | $(UV)
	$(UV) venv --python 3.12 --allow-existing .venv
	$(UV) pip install --quiet --compile-bytecode --python .venv --constraints constraints.txt \
		--editable '.[test,lint,benchmarks]'
	touch $@

# For the robot's computer. EXTRA names its driver's packages, such as EXTRA="franky-control pyspacemouse".
actor: | $(UV)
	$(UV) venv --python 3.12 --allow-existing .venv-actor
	$(UV) pip install --quiet --compile-bytecode --python .venv-actor --constraints constraints.txt \
		--group actor $(EXTRA)
	$(UV) pip install --quiet --python .venv-actor --no-deps --editable .

# Outside the checkout, because pyenv would read .python-version and might have no 3.12 to offer.
.tools/bin/uv:
	cd / && python3 -m venv '$(CURDIR)/.tools'
	.tools/bin/pip install --quiet --constraint constraints.txt uv
