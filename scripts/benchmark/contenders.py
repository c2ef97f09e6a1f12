"""Each contender's settings."""

from typing import Any

from scripts.benchmark import ours, peers, peers_external, peers_usual
from scripts.benchmark.task import Contender

LASSO: tuple[str, dict[str, Any]] = ("Lasso", {})
ONE_EPOCH = ("SGD", {"epochs": 1})


def streamreg(run: Any = ours.fit, **options: Any) -> Contender:
    return Contender("streamreg", run, options)


def sklearn(estimator: str, label: str = "", once: bool = False, **options: Any) -> Contender:
    name = f"scikit-learn {label or options.get('solver', estimator)}"
    return Contender(name, peers.sklearn, {"estimator": estimator, **options}, once)


FIT = streamreg()
GLUM = Contender("glum", peers.glum)
STATSMODELS = Contender("statsmodels", peers.statsmodels)
CHOLESKY = sklearn("Ridge", standardize=False, alpha=1e-9, solver="cholesky", copy_X=False)
LBFGS = sklearn("LogisticRegression", C=float("inf"), solver="lbfgs", tol=1e-6, max_iter=1_000)
NEWTON_CG = sklearn("LogisticRegression", C=float("inf"), solver="newton-cg", tol=1e-6)
NEWTON_CHOLESKY = sklearn("LogisticRegression", C=float("inf"), solver="newton-cholesky", tol=1e-6)
POISSON_LBFGS = sklearn("PoissonRegressor", alpha=0, solver="lbfgs", tol=1e-6, max_iter=1_000)

PATH: dict[str, Any] = {"cv": 10, "alphas": 100, "eps": 1e-4, "precompute": True, "copy_X": False}
LASSO_CV = (
    sklearn("LassoCV", once=True, **PATH),
    sklearn("LassoCV", "LassoCV, two jobs", once=True, n_jobs=2, **PATH),
)
GLMNET = Contender("R cv.glmnet, in memory", peers_external.r, {"method": "cv.glmnet"}, once=True)
CLOGIT = Contender("R clogit, in memory", peers_external.r, {"method": "clogit"}, once=True)
CLOGIT_BRESLOW = Contender(
    "R clogit (Breslow), in memory", peers_external.r, {"method": "breslow"}, once=True
)
PARTIAL_FIT = Contender("scikit-learn partial_fit", peers.sklearn_epoch)
DASK_ML = tuple(
    Contender(f"dask-ml {solver}", peers_external.dask_ml, {"solver": solver}, once=True)
    for solver in ("lbfgs", "admm")
)
SPARK = Contender("Spark MLlib", peers_external.spark, once=True)

USUAL_GLUM = Contender("glum, as usual", peers_usual.glum)
USUAL_PARTIAL_FIT = Contender("partial_fit, as usual", peers_usual.sklearn_epoch)
USUAL_CHOLESKY, USUAL_LASSO_CV, USUAL_LBFGS = (
    Contender(
        f"{peer.name}, as usual",
        peers_usual.sklearn,
        {name: value for name, value in peer.options.items() if name != "copy_X"},
        peer.once,
    )
    for peer in (CHOLESKY, LASSO_CV[0], LBFGS)
)


def abess(size: int) -> tuple[Contender, ...]:
    return (
        Contender("abess", peers.abess, {"size": size}, once=True),
        Contender("abess, covariance", peers.abess, {"size": size, "covariance_update": True}, once=True),
    )


# Time to a given loss: the cheapest settings first.
SPARSE_SGD = Contender(
    "streamreg",
    ours.fit_sparse,
    ladder=({"epochs": 1}, *({"epochs": epochs, "ridge": 5.0} for epochs in (1, 2, 4, 8))),
)
SPARSE_PEERS = (
    Contender(
        "scikit-learn SGD",
        peers.sklearn_sparse,
        ladder=tuple(
            {"max_iter": epochs, "eta0": rate, "average": True}
            for epochs, rate in ((1, 0.1), (2, 0.06), (4, 0.03))
        ),
    ),
    Contender(
        "Vowpal Wabbit, from text",
        peers_external.vowpal_wabbit,
        once=True,
        ladder=tuple({"passes": passes, "rate": rate} for passes, rate in ((1, 0.25), (2, 0.2), (4, 0.1))),
    ),
)
