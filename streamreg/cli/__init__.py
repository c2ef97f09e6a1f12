"""The command line. Commands import the library when they run, so that `--help` is quick."""

from streamreg.cli.fitting import demo, fit
from streamreg.cli.program import Program
from streamreg.cli.scoring import diagnose, evaluate, plot, predict, summary
from streamreg.cli.updating import forget, merge, update

main = Program([demo, fit, summary, predict, evaluate, diagnose, plot, update, forget, merge])

__all__ = ["main"]
