"""Results folders: where they lie, and their tables and figures."""
