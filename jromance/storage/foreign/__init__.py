"""Other projects' checkpoints, in and out, with no PyTorch."""
