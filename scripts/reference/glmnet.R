# cv.glmnet on real data.
source("penalised.R")

PENALTIES <- c(lasso = 1, ridge = 0, elastic_net = 0.3)
for (penalty in names(PENALTIES)) {
  with_penalty <- function(prefix, name, ...) {
    case(paste(prefix, penalty, name, sep = "_"), ..., l1_ratio = PENALTIES[[penalty]])
  }
  gaussian_case <- function(...) with_penalty("gaussian", ...)
  gaussian_case("swiss", "swiss", "fertility ~ .")
  gaussian_case("levels", "birthwt", "bwt ~ age + lwt * C(race) + smoke + ht + ui", folds = 10)
  gaussian_case("weights_offset", "mtcars", "mpg ~ wt + hp + disp + drat + am", weights = "carb", offset = "qsec")
  gaussian_case("factors", "iris", "sepal_length ~ .", factors = list(sepal_width = 0, species = 3))
  gaussian_case("raw_units", "airquality", "ozone ~ solar_r + wind + temp", standardize = FALSE)
  gaussian_case("more_terms_than_rows", "mtcars", "mpg ~ wt * hp * qsec * drat * disp + carb * gear",
    depth = 0.05
  )

  glm_case <- function(family, name, ..., as = family) {
    with_penalty(paste0("glm_", family), name, ..., family = as, thresh = 1e-16)
  }
  glm_case("binomial", "pima", "pima", "type ~ .", folds = 10)
  glm_case("binomial", "weights_offset", "birthwt", "low ~ age + lwt + C(race) + smoke + ui",
    weights = "race", offset = "ht"
  )
  glm_case("binomial", "factors", "pima", "type ~ .", factors = list(age = 0, glu = 2.5))
  glm_case("poisson", "offset", "insurance", "claims ~ C(district) + group + age", offset = "log(holders)")
  glm_case("poisson", "weights", "birthwt", "ftv ~ age + lwt + smoke + ht + ui", weights = "race")
  glm_case("gamma", "mtcars", "mtcars", "mpg ~ wt + hp + qsec + am")
  glm_case("tweedie", "quine", "quine", "days ~ eth + sex + age + lrn", as = sr("Tweedie", power = 1.5))
  with_penalty("multinomial", "birthwt", "birthwt", "race ~ age + lwt + smoke + ui + bwt",
    family = "multinomial", thresh = 1e-16
  )
}

case("gaussian_lasso_mae", "swiss", "fertility ~ .", metric = "mae")
case("gaussian_lasso_flights", "flights", "arr_delay ~ . - dest", folds = 10, depth = 1e-4)

iterative <- function(...) case(..., thresh = 1e-16)
for (metric in c("mse", "mae", "error", "auc")) {
  iterative(paste0("glm_binomial_lasso_", metric), "pima", "type ~ .", family = "binomial", metric = metric)
}
for (metric in c("mse", "mae")) {
  iterative(paste0("glm_poisson_lasso_", metric), "quakes", "stations ~ .", family = "poisson", metric = metric)
}
iterative("glm_binomial_lasso_raw_units", "pima", "type ~ .", family = "binomial", standardize = FALSE)
iterative("glm_binomial_lasso_probit", "pima", "type ~ .", family = "binomial", link = "probit")
iterative("glm_binomial_elastic_net_more_terms_than_rows", "mtcars",
  "vs ~ wt * hp * mpg * drat * disp + carb * gear", 0.5,
  family = "binomial", depth = 0.1
)
iterative("glm_binomial_lasso_flights", "flights_sample", "I(arr_delay > 15) ~ hour + distance + month + carrier + origin",
  family = "binomial", folds = 10
)
iterative("glm_poisson_lasso_flights", "flights_sample", "air_time ~ log(distance) + hour + C(month) + origin",
  family = "poisson", depth = 1e-3
)
iterative("multinomial_lasso_iris", "iris", "species ~ .", family = "multinomial", depth = 0.03)
iterative("multinomial_lasso_error", "birthwt", "race ~ age + lwt + smoke + bwt", family = "multinomial", metric = "error")
iterative("multinomial_lasso_weights", "housing", "sat ~ infl + type + cont", family = "multinomial", weights = "freq")
iterative("multinomial_lasso_flights", "flights_sample", "origin ~ hour + log(distance) + dep_delay + month",
  family = "multinomial"
)

save_cases(10)
