# Checks and times what runs on a GPU. It installs nothing, so it needs no network. See docs/gpu.md.
.PHONY: gpu gpu-wheels

PYTHON ?= $(if $(wildcard $(BIN)/python),$(BIN)/python,python3)
GPU_PYTHON ?= 3.12
GPU_WHEELS := msgspec pillow safetensors
GPU_WHEELS += huggingface-hub anyio certifi filelock h11 httpcore httpx idna packaging pyyaml tqdm
# Only for `robot-rl finetune`.
GPU_WHEELS += av pyzmq tomli-w
GPU_WHEELS += lerobot draccus farama-notifications gymnasium mergedeep mypy-extensions termcolor toml typing-inspect

gpu:
	$(PYTHON) -m benchmarks.gpu $(ARGS)

# On a machine with a network, for an x86-64 Linux machine that has torch and Python $(GPU_PYTHON).
gpu-wheels: | $(UV)
	rm -rf .wheels
	$(UV) tool run pip download --quiet --dest .wheels --constraint constraints.txt --no-deps --only-binary :all: \
		--python-version $(GPU_PYTHON) --platform manylinux_2_28_x86_64 --platform manylinux2014_x86_64 $(GPU_WHEELS)
	@{ git ls-files --cached --others --exclude-standard; ls .wheels/*; } | tr '\n' '\0' \
		| du --files0-from=- --bytes --total \
		| awk 'END { printf "The working tree and .wheels take %.1f MiB of 64.\n", $$1 / 2^20; exit $$1 > 2^26 }'
