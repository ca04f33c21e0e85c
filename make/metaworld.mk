# Meta-World needs an older MuJoCo than ours, so it gets a folder that goes first on Python's path.
.PHONY: metaworld

metaworld: .venv-metaworld/installed
	@/sbin/ldconfig -p | grep -q libOSMesa || { $(ROOT) apt-get update -q && $(ROOT) apt-get install -qy libosmesa6; }
	MUJOCO_GL=osmesa LP_NUM_THREADS=1 OMP_NUM_THREADS=1 PYTHONPATH=$(CURDIR)/.venv-metaworld \
		$(BIN)/python -m benchmarks.outside $(ARGS)

.venv-metaworld/installed: .venv/installed make/metaworld-constraints.txt
	$(UV) pip install --quiet --python .venv --no-deps --target $(@D) --requirements make/metaworld-constraints.txt
	touch $@
