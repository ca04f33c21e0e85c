# Isaac Lab pins another MuJoCo than ours, so it has an environment of its own. See docs/isaac-lab.md.
ISAAC := .venv-isaac

.PHONY: isaac isaac-install isaac-assets

isaac: isaac-install isaac-assets
	OMP_NUM_THREADS=1 $(ISAAC)/bin/pytest --confcutdir tests/isaac tests/isaac $(ARGS)

isaac-install: $(ISAAC)/installed

isaac-assets: $(ISAAC)/assets/made

# The overrides lift our own pins on MuJoCo, and leave the constraints to choose Isaac Lab's.
$(ISAAC)/installed: pyproject.toml make/isaac-constraints.txt | $(UV)
	$(UV) venv --python 3.12 --allow-existing $(ISAAC)
	echo '*' > $(ISAAC)/.gitignore
	printf '%s\n' 'mujoco-core; sys_platform == "never"' mujoco-warp > $(ISAAC)/overrides.txt
	$(UV) pip install --quiet --python $(ISAAC) --constraints make/isaac-constraints.txt \
		--overrides $(ISAAC)/overrides.txt --editable . isaaclab pytest
	touch $@

# The converter pins a third MuJoCo.
$(ISAAC)/converter/installed: make/isaac-constraints.txt | $(ISAAC)/installed
	$(UV) venv --python 3.12 --allow-existing $(@D)
	grep -v '^mujoco==' make/isaac-constraints.txt > $(@D)/constraints.txt
	$(UV) pip install --quiet --python $(@D) --constraints $(@D)/constraints.txt mujoco-usd-converter
	touch $@

$(ISAAC)/assets/made: sim/isaac/assets.py sim/go2/model.py sim/franka/model.py .venv/installed $(ISAAC)/converter/installed
	$(BIN)/python -m robot_rl.sim.isaac.assets $(@D) $(ISAAC)/converter/bin/mujoco_usd_converter
	touch $@
