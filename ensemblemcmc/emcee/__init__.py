"""The interface of emcee 3 on this package's engine: `from ensemblemcmc import emcee`.

The interface is that of Foreman-Mackey, Hogg, Lang and Goodman (2013), "emcee: The MCMC Hammer".
"""

from ensemblemcmc.emcee import autocorr, backends, moves
from ensemblemcmc.emcee.alias import install
from ensemblemcmc.emcee.emcee_version import __version__
from ensemblemcmc.emcee.ensemble import EnsembleSampler, walkers_independent
from ensemblemcmc.emcee.state import State

__bibtex__ = """@article{emcee,
  author = {Foreman-Mackey, Daniel and Hogg, David W. and Lang, Dustin and Goodman, Jonathan},
  title = {emcee: The {MCMC} Hammer},
  journal = {Publications of the Astronomical Society of the Pacific},
  volume = {125},
  pages = {306},
  year = {2013},
  doi = {10.1086/670067}
}
"""

__all__ = [
    "EnsembleSampler",
    "State",
    "__version__",
    "autocorr",
    "backends",
    "install",
    "moves",
    "walkers_independent",
]
