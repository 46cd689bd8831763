# Each target does its own set-up, in .venv. With no libGL, as on most servers, OpenCV's headless build is used.
PYTHON ?= python3
BIN := .venv/bin
# Containers often set this, and each command that the tests start would then compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint

demo: .venv/.has-crbtrack
	$(BIN)/crbtrack demo

test: .venv/.has-dev
	$(BIN)/pytest -n 2 --dist loadfile

lint: .venv/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.has-dev: EXTRAS := [dev]
.venv/.has-crbtrack .venv/.has-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".$(EXTRAS)"
	$(BIN)/python -c "import cv2" 2>/dev/null || \
		$(BIN)/python -m pip install --quiet --force-reinstall --no-deps opencv-contrib-python-headless
	touch $@
