# The project's Python environment, and the linters. A rule that runs $(PYTHON) depends on $(VENV).

VENV := .venv/installed
PYTHON := .venv/bin/python

$(VENV): requirements.txt
	test -x .venv/bin/pip || python3 -m venv .venv
	$(PYTHON) -m pip install --quiet --disable-pip-version-check --requirement $<
	@touch $@

.PHONY: lint
lint: $(VENV)
	@ci/lint
