# CMake does the building, and Vite that of the dashboard. The other targets first install whatever
# they need and do not find.

PREFIX ?= /usr/local

.PHONY: build demo test lint format dist bench fuzz soak install clean
.NOTPARALLEL:

build:
	@scripts/web.sh
	cmake --preset release
	cmake --build --preset release

demo test lint format dist:
	@scripts/$@.sh

# For example: make bench ARGS="startup memory"
bench:
	@scripts/bench.sh $(ARGS)

# For example: make fuzz ARGS=-max_total_time=60
fuzz:
	@scripts/fuzz.sh $(ARGS)

# For example: make soak ARGS=5
soak:
	@scripts/soak.sh $(ARGS)

install: build
	cmake --install build --prefix "$(PREFIX)"

clean:
	rm -rf build build-wheel* dist web/dist web/node_modules .mypy_cache .pytest_cache .ruff_cache
