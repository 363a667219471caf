"""PyMARL checkpoints, in and out, with no PyTorch."""
