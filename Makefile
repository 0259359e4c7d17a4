PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: install demo test lint weights

install: $(VENV)/.installed

$(VENV)/.installed: setup.cfg
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --no-compile --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/crowdnet demo

test: install
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Retrains the shipped model from ImageNet weights. The same command resumes.
TRAIN = $(BIN)/crowdnet train --model can --backbone mobilenetv4 --dataset shanghaitech
weights: install
	$(TRAIN) --config recipes/can-1.toml --out runs/can-1
	$(TRAIN) --config recipes/can-2.toml --out runs/can-2 --weights runs/can-1
	cp runs/can-2/model.keras crowdnet_tf/models/shipped/can.keras
