# cv.glmnet on synthetic data that defeats shortcuts. tests/reference/synthetic.py makes the rows.
source("penalised.R")

hard <- function(family, kind, thresh = 1e-14) {
  name <- paste0(if (family != "multinomial") "glm_", family, "_lasso_", kind)
  case(name, paste(family, kind, sep = "-"), "y ~ .", family = family, thresh = thresh)
}

for (kind in c("rare_events", "rare_levels", "sorted", "grouped_folds", "correlated")) hard("binomial", kind)
for (kind in c("rare_events", "rare_levels", "grouped_folds")) hard("poisson", kind)
for (kind in c("rare_events", "sorted")) hard("multinomial", kind, 1e-16)

save_cases(10)
