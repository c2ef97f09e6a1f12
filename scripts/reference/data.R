# Write the real data sets as CSV. tests/reference/data/README.md credits them.

# Every case with the first of its controls.
infert_pairs <- infert[!duplicated(infert[c("stratum", "case")]), ]

# One row for each occupation that a person could have had.
logan <- survival::logan[1:300, ]
logan <- merge(data.frame(person = 1:300, logan), data.frame(option = levels(logan$occupation)))
logan <- with(logan, data.frame(
  person, option, education,
  chosen = as.integer(as.character(occupation) == option),
  like_father = as.integer(as.character(focc) == option)
))

sets <- list(
  airquality = airquality,
  chickweight = as.data.frame(ChickWeight),
  esoph = transform(esoph, total = ncases + ncontrols, share = ncases / (ncases + ncontrols)),
  infert = infert,
  infert_pairs = infert_pairs,
  iris = iris,
  mtcars = mtcars,
  quakes = quakes,
  swiss = swiss,
  trees = trees,
  warpbreaks = warpbreaks,
  bacteria = MASS::bacteria,
  birthwt = MASS::birthwt,
  housing = MASS::housing,
  insurance = MASS::Insurance,
  pima = MASS::Pima.tr,
  quine = MASS::quine,
  logan = logan
)

for (name in names(sets)) {
  set <- sets[[name]]
  names(set) <- gsub(".", "_", tolower(names(set)), fixed = TRUE)
  path <- file.path(commandArgs(TRUE)[1], paste0(name, ".csv"))
  write.csv(set, path, row.names = FALSE, na = "")
}
