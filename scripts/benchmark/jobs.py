"""The headline jobs and their targets."""

from dataclasses import replace
from typing import Any

from data_gen import Spec
from scripts.benchmark import contenders as c
from scripts.benchmark import ours, peers, peers_scoring
from scripts.benchmark.contenders import FIT, GLUM, streamreg
from scripts.benchmark.task import Contender, Job

TWO = ("gaussian", "binomial")
DENSE = Spec("dense", families=(*TWO, "poisson", "multinomial"))
DENSE_100K, DENSE_400K, DENSE_4M = (replace(DENSE, rows=rows) for rows in (100_000, 400_000, 4_000_000))
ONE_GROUP_4M = replace(DENSE_4M, row_group_size=0)
TALL = Spec("tall", families=TWO)
MIXED = Spec("mixed", families=TWO)
MIXED_400K = replace(MIXED, rows=400_000)
WIDE = Spec("wide")
SMALL = Spec("mixed", rows=2_000, levels=(5,), families=TWO)
TINY_FILES = Spec("tall", rows=500_000, files=5_000, partitions=500)
THOUSAND_FILES = Spec("tall", rows=10_010_000, files=1_001)

SYRK = ("decode", "syrk")
# Other folds choose a neighbouring alpha, which moves the training loss by less than this.
CV_CHECK: dict[str, Any] = {"check": "loss", "tolerance": 1e-3}
NO_WORSE: dict[str, Any] = {"check": "loss", "tolerance": 1e-9}
CV_LASSO = streamreg(penalty=c.LASSO)
SGD = streamreg(solver=c.ONE_EPOCH)


def _ols(name: str, data: Spec, rivals: tuple[Contender, ...], target: float, **more: Any) -> Job:
    return Job(
        f"ols-{name}",
        data,
        "gaussian",
        FIT,
        rivals,
        target,
        max_passes=1,
        tolerance=1e-6,
        floors=SYRK,
        **more,
    )


def _glm(name: str, data: Spec, family: str, rivals: tuple[Contender, ...], target: float) -> Job:
    usual = () if data.texts else (c.USUAL_GLUM if GLUM in rivals else c.USUAL_LBFGS,)
    return Job(name, data, family, FIT, rivals, target, max_passes=3, floors=SYRK, usual=usual)


def _glmnet(name: str, data: Spec, family: str, target: float | None, **more: Any) -> Job:
    return Job(f"lasso-{name}", data, family, CV_LASSO, (c.GLMNET,), target, **CV_CHECK, **more)


def _scoring(name: str, family: str, run: Any, peer: str, peer_run: Any, target: float, **more: Any) -> Job:
    return Job(name, DENSE, family, streamreg(run), (Contender(peer, peer_run, once=True),), target, **more)


def _memory(name: str, family: str, contender: Contender, max_mb: float = 700, data: Spec = DENSE_4M) -> Job:
    """Against the same job on a tenth of the rows."""
    once = replace(contender, once=True)
    tenth = replace(once, name="streamreg, a tenth of the rows", data=replace(data, rows=400_000))
    return Job(
        f"memory-{name}",
        data,
        family,
        once,
        (tenth,),
        max_mb=max_mb,
        max_growth=1.25,
        check="none",
        floors=(),
    )


def _scaling(name: str, family: str, data: Spec, tenth: Spec) -> Job:
    peer = replace(FIT, name="streamreg, a tenth", data=tenth)
    return Job(f"scaling-{name}", data, family, FIT, (peer,), 1 / 12, check="none")


def _cluster(
    name: str, data: Spec, family: str, rivals: tuple[Contender, ...], target: Any, **more: Any
) -> Job:
    return Job(f"cluster-{name}", data, family, FIT, rivals, target, way="cluster", **more)


THREADS = Contender("streamreg, two threads", ours.fit, {"workers": 0})
ONE_WORKER = Contender("streamreg, one worker", ours.fit, {"workers": 1})
ONE_WORKER_LASSO = replace(ONE_WORKER, options={"workers": 1, **CV_LASSO.options})
ONE_CORE = Contender("streamreg, one worker and core", ours.fit, {"workers": 1, "one_core": True})
HELP = "import sys; from streamreg.cli import main; sys.argv = ['streamreg', '--help']; main()"

# fmt: off
JOBS = [
    _ols("dense", DENSE, (GLUM, c.CHOLESKY), 2.5, usual=(c.USUAL_GLUM, c.USUAL_CHOLESKY)),
    _ols("tall", TALL, (GLUM, c.CHOLESKY), 2.5, usual=(c.USUAL_GLUM, c.USUAL_CHOLESKY)),
    _ols("mixed", MIXED, (GLUM,), 8),
    _ols("wide", WIDE, (c.CHOLESKY,), 1.5, max_mb=1_500, usual=(c.USUAL_CHOLESKY,)),
    Job("lasso-dense", DENSE, "gaussian", CV_LASSO, c.LASSO_CV, 40, max_passes=1, floors=SYRK, **CV_CHECK,
        usual=(c.USUAL_LASSO_CV,)),

    _glm("logistic-dense", DENSE, "binomial", (GLUM,), 3),
    _glm("logistic-tall", TALL, "binomial", (GLUM,), 3),
    _glm("logistic-mixed", MIXED, "binomial", (GLUM,), 5),
    Job("logistic-dense-sklearn", DENSE, "binomial", FIT, (c.LBFGS, c.NEWTON_CHOLESKY)),
    _glm("poisson-dense", DENSE, "poisson", (GLUM,), 3),
    _glm("multinomial-dense", DENSE, "multinomial",
         (c.LBFGS, replace(c.NEWTON_CG, once=True), replace(c.NEWTON_CHOLESKY, once=True)), 3),
    Job("clogit", Spec("matched"), "conditional", FIT, (c.CLOGIT, c.CLOGIT_BRESLOW), 3),
    Job("clogit-scattered", Spec("matched", cases=2, controls=3, order="scattered", files=8), "conditional",
        FIT, (c.CLOGIT,), 3),

    _glmnet("logistic-400k", DENSE_400K, "binomial", 40, max_passes=6),
    _glmnet("logistic-mixed", replace(MIXED, rows=2_000_000), "binomial", 20),
    _glmnet("logistic-mixed-400k", MIXED_400K, "binomial", None),
    _glmnet("poisson-400k", DENSE_400K, "poisson", 20),
    _glmnet("multinomial-100k", DENSE_100K, "multinomial", 20),
    _glmnet("multinomial-400k", DENSE_400K, "multinomial", 20),
    Job("lasso-logistic-1m", DENSE, "binomial", CV_LASSO, (GLUM,), 1 / 1.5, max_passes=6, max_mb=1_000,
        usual=(c.USUAL_GLUM,), **CV_CHECK),
    Job("subset-wide", replace(WIDE, rows=50_000), "gaussian",
        streamreg(penalty=("BestSubset", {"size": 100})), c.abess(100), 1, **NO_WORSE),

    Job("sgd-dense", DENSE, "binomial", SGD, (c.PARTIAL_FIT,), 2.5, usual=(c.USUAL_PARTIAL_FIT,), **NO_WORSE),
    Job("sgd-million", Spec("million"), "binomial", c.SPARSE_SGD, c.SPARSE_PEERS, 2, check="holdout",
        goal=1.03),
    # Within 0.2% of the least held-out loss that any contender reaches.
    Job("sgd-million-close", Spec("million"), "binomial", c.SPARSE_SGD, c.SPARSE_PEERS, 2, check="holdout",
        goal=1.025),

    Job("update-frame", DENSE_100K, "gaussian", streamreg(ours.update_frames),
        (Contender("scikit-learn partial_fit", peers.sklearn_frames),), 1 / 3, check="none", floors=()),
    Job("update-file", THOUSAND_FILES, "gaussian", streamreg(ours.update_folder),
        (Contender("streamreg, a fit on that file", ours.fit_last_file),), 1 / 1.5, check="none", floors=()),

    _scoring("evaluate-gaussian", "gaussian", ours.evaluate, "scikit-learn", peers_scoring.evaluate, 3),
    _scoring("evaluate-binomial", "binomial", ours.evaluate, "scikit-learn", peers_scoring.evaluate, 3),
    _scoring("diagnose", "gaussian", ours.diagnose, "statsmodels", peers_scoring.diagnose, 3),
    _scoring("predict", "gaussian", ours.predict_out, "pandas and scikit-learn",
             peers_scoring.predict_out, 2),

    _cluster("threads-ols", DENSE_4M, "gaussian", (THREADS,), 1 / 1.3),
    _cluster("threads-logistic", DENSE_4M, "binomial", (THREADS,), 1 / 1.3),
    _cluster("workers-ols", DENSE_4M, "gaussian", (ONE_WORKER,), 1.8),
    replace(_cluster("workers-lasso", DENSE_4M, "gaussian", (ONE_WORKER_LASSO,), 1.8), ours=CV_LASSO),
    _cluster("workers-logistic", DENSE_4M, "binomial", (ONE_WORKER,), 1.8),
    _cluster("cores-ols", DENSE_4M, "gaussian", (ONE_CORE,), 1.8),
    _cluster("cores-logistic", DENSE_4M, "binomial", (ONE_CORE,), 1.8),
    _cluster("daskml-ols", DENSE, "gaussian", c.DASK_ML, 10, **NO_WORSE),
    _cluster("daskml-logistic", DENSE, "binomial", c.DASK_ML, 10, **NO_WORSE),
    Job("spark-ols", DENSE, "gaussian", FIT, (c.SPARK,), **NO_WORSE),
    Job("spark-logistic", DENSE, "binomial", FIT, (c.SPARK,), **NO_WORSE),

    _memory("ols", "gaussian", FIT),
    _memory("lasso", "gaussian", CV_LASSO),
    _memory("lasso-one-group", "gaussian", CV_LASSO, data=ONE_GROUP_4M),
    _memory("logistic", "binomial", FIT),
    _memory("logistic-one-group", "binomial", FIT, data=ONE_GROUP_4M),
    _memory("logistic-lasso", "binomial", CV_LASSO, max_mb=1_000),
    _memory("sgd", "binomial", SGD),
    _memory("evaluate", "binomial", streamreg(ours.evaluate)),
    _memory("diagnose", "gaussian", streamreg(ours.diagnose)),
    _memory("predict", "gaussian", streamreg(ours.predict_out)),

    Job("small-ols", SMALL, "gaussian", FIT, (c.STATSMODELS,), 1),
    Job("small-logistic", SMALL, "binomial", FIT, (c.STATSMODELS,), 1),
    Job("start-up", SMALL, "gaussian", streamreg(ours.start_up, code=HELP),
        (Contender("import pandas", ours.start_up, {"code": "import pandas"}),), 1, check="none", floors=()),
    Job("tiny-files", TINY_FILES, "gaussian", FIT, (Contender("pyarrow, reading", peers.pyarrow_read),),
        1 / 1.5, slack=0.5, check="none"),
    _scaling("rows-ols", "gaussian", DENSE_4M, DENSE_400K),
    _scaling("rows-logistic", "binomial", DENSE_4M, DENSE_400K),
    _scaling("files", "gaussian", TINY_FILES, replace(TINY_FILES, rows=50_000, files=500, partitions=50)),
]
# fmt: on
