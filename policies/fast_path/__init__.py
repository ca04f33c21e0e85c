"""What the actor computes on every tick: the encoder and the residual, in NumPy.

PyTorch trains these networks, but the robot's computer does not need it to run them, and on one small
frame it would spend most of its time between the operations. Tests hold the two to the same results.
"""
