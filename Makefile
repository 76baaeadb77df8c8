# SPDX-License-Identifier: Apache-2.0
#
# "make help" lists the targets; docs/building.rst explains them.

-include local.mk

SPILLWAY_CACHE ?= $(HOME)/.cache/spillway
SYSTEM_PACKAGES ?= yes
CFLAGS ?= -O2 -g
PYTHON ?= /usr/bin/python3

override SPILLWAY_CACHE := $(abspath $(patsubst ~/%,$(HOME)/%,$(SPILLWAY_CACHE)))
PYTHONPATH := $(CURDIR)/utilities/bench:$(CURDIR)/utilities/build
PYTHONPATH := $(PYTHONPATH):$(CURDIR)/utilities/demo:$(CURDIR)/utilities/sandbox
PYTHONPATH := $(PYTHONPATH):$(CURDIR)/utilities/difftest
export SPILLWAY_CACHE PYTHONPATH CFLAGS DPDK_SOURCE OVS_SOURCE OVN_SOURCE

BUILD = $(PYTHON) -m spillway_build --cache '$(SPILLWAY_CACHE)'
UPSTREAM = $(PYTHON) -m spillway_upstream --cache '$(SPILLWAY_CACHE)'
VENV = $(SPILLWAY_CACHE)/venv/bin

# Network namespaces need root.
AS_ROOT = $(if $(filter 0,$(shell id -u)),,sudo --preserve-env=SPILLWAY_CACHE \
	--preserve-env=CFLAGS,OVS_SOURCE,OVN_SOURCE,DPDK_SOURCE,SYSTEM_PACKAGES \
	PYTHONPATH='$(PYTHONPATH)' PYTHONDONTWRITEBYTECODE=1)

# Each step uses every core by itself.
.NOTPARALLEL:
.PHONY: check-arm check-differential
.PHONY: build build-stock build-spillway install patches demo bench check test \
	check-upstream lint lint-python lint-shell lint-c lint-docs venv packages help

build: venv ## Build both stacks, the C unit tests and the connection generator
	@$(BUILD) all

build-stock: packages ## Build unpatched OVS and OVN
	@$(BUILD) stock

build-spillway: packages ## Build OVS and OVN with Spillway
	@$(BUILD) spillway

install: packages ## Install the patched stack in PREFIX=DIR
	$(if $(PREFIX),,$(error Say where to install: make install PREFIX=DIR))
	@$(BUILD) --prefix '$(PREFIX)' install

patches: ## Write the commits in the patched source trees back to the patch series
	@$(BUILD) patches

demo: build-spillway ## Offload a web server in a sandbox
	@$(AS_ROOT) $(PYTHON) -m spillway_demo

bench: build ## Run the benchmarks, with options in BENCH_ARGS
	$(AS_ROOT) $(VENV)/python -m spillway_bench $(BENCH_ARGS)

check: build lint test ## Build, lint and test, as CI does
	@$(UPSTREAM) --quick

check-upstream: packages ## Run OVS's and OVN's own tests, with options in UPSTREAM_ARGS
	@$(UPSTREAM) $(UPSTREAM_ARGS)

check-arm: build-spillway ## Run the classifier's unit test on an emulated Arm CPU
	utilities/build/check-arm

check-differential: build ## Compare Spillway with stock OVN at length, with options in DIFF_ARGS
	$(AS_ROOT) $(PYTHON) -m spillway_difftest $(DIFF_ARGS)

test: build ## Run the tests, with options in PYTEST_ARGS
	$(AS_ROOT) $(VENV)/pytest $(PYTEST_ARGS)

lint: lint-python lint-shell lint-c lint-docs ## Run every linter

lint-python: venv ## Run ruff and mypy
	$(VENV)/ruff check
	$(VENV)/ruff format --check
	$(VENV)/mypy

lint-shell: packages ## Run shellcheck
	grep -rlE '^#! ?/bin/(ba)?sh' .ci tests utilities --exclude='*.py*' | xargs shellcheck

lint-c: build-spillway ## Run cppcheck and OVS's style checker
	utilities/build/lint-c

lint-docs: packages ## Check the reStructuredText
	for page in README.rst docs/*.rst docs/man/*.rst; do \
		rst2html --halt=warning $$page /dev/null || exit; done

venv: packages ## Make the Python environment
	@$(BUILD) venv

packages: ## Install missing system packages, unless SYSTEM_PACKAGES=no
ifeq ($(SYSTEM_PACKAGES),yes)
	@utilities/build/install-packages
endif

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1|/p' Makefile | \
		awk -F'|' '{ printf "  %-16s%s\n", $$1, $$2 }'
