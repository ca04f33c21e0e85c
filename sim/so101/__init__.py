"""The twin of the SO-101: the arm in MuJoCo, its task and its scripted operator."""
