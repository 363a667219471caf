"""Speed, measured: ours, and a peer's on the same work."""
