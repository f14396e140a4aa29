"""What a new process finds as `emcee` once its parent has called `install()`."""

from ensemblemcmc.emcee import install

install()
