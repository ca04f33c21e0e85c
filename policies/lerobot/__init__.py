"""LeRobot's chunking policies, run and fine-tuned through its own classes. See docs/lerobot.md."""
