PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready

# A sourced ROS installation would mix its libraries with the venv's.
unexport PYTHONPATH LD_LIBRARY_PATH AMENT_PREFIX_PATH CMAKE_PREFIX_PATH RMW_IMPLEMENTATION ROS_DISTRO
unexport _ROS_WHEELS_BOOTSTRAP_COMPLETE

.PHONY: demo test setup lint lock

demo: $(READY)
	$(BIN)/rgbd-detector demo

test: $(READY)
	$(BIN)/pytest

setup: $(READY)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@# mypy must see training/ under the name that it installs as.
	@mkdir -p .venv/typed && ln -sfn ../../training .venv/typed/rgbd_detector_training
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs uv.
lock:
	uv pip compile --quiet --universal --python-version 3.10 --no-header --no-annotate \
		--extra demo --extra export --extra teacher --extra training setup.py tools/requirements.in -o tools/constraints.txt

$(READY): setup.py requirements.txt tools/requirements.in tools/constraints.txt tools/build_messages.py $(wildcard tools/*_msgs/msg/*)
	@echo "setting up .venv; this takes a few minutes, once"
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c tools/constraints.txt -r tools/requirements.in -e '.[demo,export,teacher,training]'
	$(BIN)/python tools/build_messages.py
	touch $@
