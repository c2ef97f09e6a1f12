"""Memory budgets and size limits, all in one place. Read them as `limits.NAME`, at the time of use."""

MB = 2**20

# Decoded Parquet that the tasks of one process hold at once, per two threads.
READ_BYTES = 256 * MB
# Rows that an iterative fit keeps in memory instead of reading them again.
KEEP_BYTES = 128 * MB
# The sample that starts an iterative fit on larger data.
SAMPLE_BYTES = 48 * MB
# One task's statistic. On a cluster the workers' memory limit may lower it.
STATISTIC_BYTES = 1024 * MB
# Rows that are regrouped at a time, and the rows of one stratum, which must be in memory together.
BUCKET_BYTES = 16 * MB
GROUP_BYTES = 1024 * MB
# The sums that one task keeps of each cluster's scores. With more clusters than fit, the rows are regrouped.
CLUSTER_BYTES = 32 * MB

MAGNITUDE = 1e140  # Of a value in a fit, whose squares must add up without overflow.
TERMS = 10_000
LEVELS = 20_000_000
DOT_LEVELS = 1_000
CLASSES = 200
FOLDS = 1_000
BINS = 1_000
GROUPS = 100_000  # Values of the `by` column of `evaluate`.
RANKED_SCORES = 2_000_000  # That `evaluate` holds for AUC. Groups that need more take further passes.
PREDICTED_STRATA = 20_000_000
FORMULA_LENGTH = 200_000
FORMULA_DEPTH = 50
FORMULA_DEGREE = 8
