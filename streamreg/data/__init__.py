"""Sources of rows, cut into chunks that yield Arrow batches."""
