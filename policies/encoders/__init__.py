"""What turns camera frames and an instruction into features."""
