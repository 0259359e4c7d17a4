PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

# The install compiles nothing, so without a cache every process would compile TensorFlow again.
unexport PYTHONDONTWRITEBYTECODE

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

# Retrains the shipped models from ImageNet weights. The same command resumes.
TRAIN = $(BIN)/crowdnet train --backbone mobilenetv4 --dataset shanghaitech
weights: install
	$(TRAIN) --model can --config recipes/can-1.toml --out runs/can-1
	$(TRAIN) --model can --config recipes/can-2.toml --out runs/can-2 --weights runs/can-1
	$(TRAIN) --model can --config recipes/can-3.toml --out runs/can-3 --weights runs/can-2
	$(TRAIN) --model can --config recipes/can-4.toml --out runs/can-4 --weights runs/can-3
	$(TRAIN) --model can --config recipes/can-5.toml --out runs/can-5 --weights runs/can-4
	test -e runs/can-mean.keras || $(BIN)/python tools/average.py runs/can-4 runs/can-5 --out runs/can-mean.keras
	$(TRAIN) --model can --config recipes/can-6.toml --out runs/can-6 --weights runs/can-mean.keras
	$(TRAIN) --model pgcnet --config recipes/pgcnet-1.toml --out runs/pgcnet-1 --weights runs/can-2
	$(TRAIN) --model pgcnet --config recipes/pgcnet-2.toml --out runs/pgcnet-2 --weights runs/pgcnet-1
	$(TRAIN) --model ecan --config recipes/ecan.toml --out runs/ecan --weights runs/can-3
	cp runs/ecan/model.keras crowdnet_tf/models/shipped/ecan.keras
	cp runs/can-6/model.keras crowdnet_tf/models/shipped/can.keras
	cp runs/pgcnet-2/model.keras crowdnet_tf/models/shipped/pgcnet.keras
