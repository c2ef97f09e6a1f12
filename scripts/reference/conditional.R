# Conditional logistic regression: survival::clogit with the exact likelihood.
source("common.R")
library(survival)

case <- function(name, data, formula, strata) {
  rows <- load_data(data)
  target <- as.character(r_formula(formula)[[2]])
  rows[[target]] <- as.integer(factor(rows[[target]])) - 1
  fit <- clogit(r_formula(sprintf("%s + strata(%s)", formula, strata)), rows,
    method = "exact", control = coxph.control(eps = 1e-11, iter.max = 100)
  )
  covariance <- vcov(fit)
  diag(covariance)[is.na(coef(fit))] <- NA
  dropped <- sum(tapply(rows[[target]], rows[[strata]], mean) %in% 0:1)
  record(name, data, formula, list(family = "conditional", strata = strata),
    terms = as.list(term_names(names(coef(fit)))), table = wald_table(coef(fit), covariance),
    stats = Filter(length, list(
      loglik = fit$loglik[2], deviance = -2 * fit$loglik[2], null_deviance = -2 * fit$loglik[1], aic = AIC(fit),
      n_strata = if (dropped == 0) length(unique(rows[[strata]])), n_strata_dropped = dropped
    ))
  )
}

case("one_to_one", "infert_pairs", "case ~ spontaneous + induced", "stratum")
case("one_to_two", "infert", "case ~ spontaneous + induced", "stratum")
case("one_to_two_levels", "infert", "case ~ C(spontaneous) + C(induced)", "stratum")
case("one_to_two_aliased", "infert", "case ~ spontaneous + age + induced", "stratum")
case("one_to_four", "logan", "chosen ~ like_father + option", "person")
case("many_to_many_pooled", "infert", "case ~ spontaneous * induced", "pooled_stratum")
case("many_to_many_text_strata", "bacteria", "y ~ week + I(week > 2)", "id")
case("many_to_many_large", "birthwt", "low ~ age + lwt + smoke + ht", "race")

save_cases(12)
