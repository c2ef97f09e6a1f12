# Robust and clustered covariance: sandwich.
source("common.R")

case <- function(name, data, formula, ...) {
  options <- list(...)
  rows <- load_data(data)
  fit <- r_fit(rows, formula, options)
  cov <- if (is.null(options$cov)) "HC1" else options$cov
  covariance <- if (is.list(cov)) {
    used <- as.integer(rownames(fit$model))
    sandwich::vcovCL(fit, cluster = factor(rows[used, cov$arguments$column]), type = "HC1")
  } else {
    sandwich::vcovHC(fit, type = cov)
  }
  record(name, data, formula, options,
    terms = term_names(colnames(covariance)), estimate = na.omit(coef(fit)), cov = unname(covariance)
  )
}

# One model under every kind of covariance.
kinds <- function(name, data, formula, cluster, ...) {
  for (cov in c("HC0", "HC1", "HC3")) case(paste0(name, "_", tolower(cov)), data, formula, ..., cov = cov)
  case(paste0(name, "_cluster"), data, formula, ..., cov = sr("Cluster", column = cluster))
}

kinds("gaussian", "chickweight", "weight ~ time * C(diet)", "chick")
kinds("gaussian_weights", "insurance", "log1p(claims) ~ group + district", "age", weights = "holders")
kinds("gaussian_missing", "airquality", "ozone ~ solar_r + wind", "day")
kinds("gaussian_aliased", "mtcars", "mpg ~ wt + hp + I(wt + hp) + qsec", "carb")
kinds("glm_logit", "bacteria", "y ~ trt + week", "id", family = "binomial")
kinds("glm_probit", "bacteria", "y ~ trt + week", "id", family = "binomial", link = "probit")
kinds("glm_proportions", "esoph", "share ~ alcgp + tobgp", "agegp", family = "binomial", weights = "total")
kinds("glm_poisson", "insurance", "claims ~ group + age", "district", family = "poisson", offset = "log(holders)")
kinds("glm_gamma", "chickweight", "weight ~ time + C(diet)", "chick", family = "gamma")
kinds("glm_tweedie", "quine", "days ~ eth + sex", "age", family = sr("Tweedie", power = 1.5))
case("gaussian_sampling_weights", "mtcars", "mpg ~ wt + hp", weights = "carb", weight_type = "sampling")
case("glm_sampling_weights", "birthwt", "low ~ lwt + smoke",
  family = "binomial", weights = "race", weight_type = "sampling"
)
case("gaussian_flights_cluster", "flights", "arr_delay ~ dep_delay + origin", cov = sr("Cluster", column = "dest"))

save_cases(12)
