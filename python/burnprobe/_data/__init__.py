"""Arrays, sparse matrices and tables in memory, in the forms in which the engine borrows them."""
