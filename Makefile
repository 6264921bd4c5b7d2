# Each target installs the packages that it lacks, and then calls the CMake presets. A build folder
# is configured for the parts that the target needs, so that the demo needs no test library.

SOURCES = $(shell find bench examples include src tests -name '*.h' -o -name '*.cpp')

.PHONY: demo test bench lint format clean

demo:
	@scripts/install-packages build demo
	cmake --preset release -DBUILD_TESTING=OFF -DGRADFUSE_BUILD_BENCHMARKS=OFF
	cmake --build --preset release
	build/release/examples/fashion_mnist $(ARGS)

test:
	@scripts/install-packages build demo test bench
	cmake --workflow --preset release
	cmake --workflow --preset sanitize

bench:
	@scripts/install-packages build demo bench
	cmake --preset release -DBUILD_TESTING=OFF
	cmake --build --preset release
	build/release/bench/gradfuse_bench $(ARGS)

lint:
	@scripts/install-packages build demo test bench lint
	scripts/check-layers
	shellcheck .ci/run scripts/* tests/*.sh
	@clang-format-19 --dry-run --Werror $(SOURCES)
	cmake --preset lint
	run-clang-tidy-19 -quiet -p build/lint

format:
	@scripts/install-packages lint
	@clang-format-19 -i $(SOURCES)

clean:
	rm -rf build
