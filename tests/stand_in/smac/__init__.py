"""A stand-in for oxwhirl's SMAC, with its quirks. `server.py` plays the battles in smac-sim."""
