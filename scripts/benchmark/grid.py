"""Jobs that nothing was tuned to. One base data set is varied along one axis at a time: the job, the way
in, or the input. The target everywhere is to be no slower than the fastest peer."""

from dataclasses import replace
from typing import Any

from data_gen import Spec
from scripts.benchmark import contenders as c
from scripts.benchmark import ours, peers, peers_scoring
from scripts.benchmark.contenders import FIT, GLUM, sklearn, streamreg
from scripts.benchmark.jobs import CV_CHECK, CV_LASSO, NO_WORSE, SGD
from scripts.benchmark.task import Contender, Job

FAMILIES = ("gaussian", "binomial", "multinomial", "poisson", "gamma", "tweedie")
BASE = Spec("dense", rows=500_000, columns=24, families=FAMILIES)
SHORT = replace(BASE, rows=50_000)
PLAIN = {"ols": ("gaussian", (c.CHOLESKY,)), "logistic": ("binomial", (GLUM, c.LBFGS))}
USUAL = {"ols": c.USUAL_CHOLESKY, "logistic": c.USUAL_LBFGS}

INPUTS = {
    "2000-rows": replace(BASE, rows=2_000),
    "1000-columns": replace(BASE, rows=20_000, columns=1_000),
    "float32": replace(BASE, number_type="float32"),
    "integers": replace(BASE, number_type="integer"),
    "booleans": replace(BASE, number_type="boolean"),
    "decimals": replace(BASE, number_type="decimal"),
    "nulls": replace(BASE, nulls=0.1),
    "sorted": replace(BASE, order="sorted", families=("binomial", "gaussian")),
    "zstd": replace(BASE, codec="zstd"),
    "gzip": replace(BASE, codec="gzip"),
    "one-group": replace(BASE, row_group_size=0),
    "small-groups": replace(BASE, row_group_size=1_000),
    "tiny-files": replace(BASE, rows=200_000, files=2_000),
}
WAYS = {
    "pandas": FIT,
    "polars": FIT,
    "stream": FIT,
    "dask": FIT,
    "command": streamreg(ours.fit_command),
    "sklearn": streamreg(ours.fit_wrapper),
    "cluster": FIT,
}
PREDICT = streamreg(ours.predict), (Contender("scikit-learn", peers_scoring.predict),)
EVALUATE = streamreg(ours.evaluate), (Contender("scikit-learn", peers_scoring.evaluate),)
TIGHT_GLUM = replace(GLUM, options={"gradient_tol": 1e-6})


def _job(name: str, family: str, us: Contender, rivals: Any, data: Spec = BASE, **more: Any) -> Job:
    return Job(f"grid-{name}", data, family, us, tuple(rivals), 1, **more)


def _penalty(kind: str, **options: Any) -> Contender:
    return streamreg(penalty=(kind, options))


def _plain(name: str, us: Contender = FIT, **more: Any) -> list[Job]:
    small = "data" in more and more["data"].rows < SHORT.rows
    return [
        _job(f"{name}-{model}", family, us, rivals, usual=(USUAL[model],) * small, **more)
        for model, (family, rivals) in PLAIN.items()
    ]


# fmt: off
GRID = [
    *_plain("job"),
    _job("job-probit", "binomial", streamreg(link="probit"),
         [Contender("statsmodels", peers.statsmodels_probit)]),
    _job("job-multinomial", "multinomial", FIT, [c.LBFGS]),
    _job("job-poisson", "poisson", FIT, [GLUM, c.POISSON_LBFGS]),
    _job("job-gamma", "gamma", FIT, [TIGHT_GLUM]),
    _job("job-tweedie", "tweedie", FIT, [TIGHT_GLUM]),
    _job("job-conditional", "conditional", FIT, [c.CLOGIT],
         Spec("matched", rows=100_000, cases=2, controls=3)),
    _job("job-lasso", "gaussian", _penalty("Lasso", alpha=0.01),
         [sklearn("Lasso", alpha=0.01, precompute=True, copy_X=False)], **CV_CHECK),
    _job("job-lasso-cv", "gaussian", CV_LASSO, c.LASSO_CV[:1], **CV_CHECK),
    _job("job-ridge-cv", "gaussian", _penalty("Ridge"),
         [sklearn("RidgeCV", once=True, alphas=[10.0**k for k in range(-2, 8)])], **CV_CHECK),
    _job("job-elastic-net-cv", "gaussian", _penalty("ElasticNet"),
         [sklearn("ElasticNetCV", once=True, **c.PATH)], **CV_CHECK),
    _job("job-subset", "gaussian", _penalty("BestSubset", size=4), c.abess(4)[:1], **NO_WORSE),
    _job("job-logistic-lasso", "binomial", _penalty("Lasso", alpha=0.002),
         [replace(GLUM, options={"alpha": 0.002, "l1_ratio": 1, "scale_predictors": True})], **CV_CHECK),
    _job("job-logistic-lasso-cv", "binomial", CV_LASSO, [c.GLMNET], SHORT, **CV_CHECK),
    _job("job-sgd-gaussian", "gaussian", SGD, [c.PARTIAL_FIT], **CV_CHECK),
    _job("job-sgd-binomial", "binomial", SGD, [c.PARTIAL_FIT], **CV_CHECK),
    _job("job-update-gaussian", "gaussian", streamreg(ours.update), [c.PARTIAL_FIT], **CV_CHECK),
    _job("job-update-binomial", "binomial", streamreg(ours.update), [GLUM], **CV_CHECK),
    _job("job-predict", "gaussian", *PREDICT),
    _job("job-evaluate", "gaussian", *EVALUATE),

    *(job for way, us in WAYS.items() for job in _plain(f"way-{way}", us, way=way)),
    _job("way-pandas-predict", "gaussian", *PREDICT, way="pandas"),
    _job("way-polars-evaluate", "gaussian", *EVALUATE, way="polars"),

    *(job for name, data in INPUTS.items() for job in _plain(f"input-{name}", data=data)),
    *_plain("input-interactions", interactions=tuple(f"x{j}:x{j + 1}" for j in range(9))),
    _job("input-text-ols", "gaussian", FIT, [GLUM], replace(BASE, levels=(7, 90))),
    _job("input-text-logistic", "binomial", FIT, [GLUM], replace(BASE, levels=(7, 90))),
]
# fmt: on
