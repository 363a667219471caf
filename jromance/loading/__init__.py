"""A name or a path becomes an environment, a team, an attack or another part."""
