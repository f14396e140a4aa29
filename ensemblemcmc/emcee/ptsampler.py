"""An old home of ptemcee's parallel-tempering sampler."""

from ensemblemcmc.emcee.moved import moved_class

PTSampler = moved_class("ptemcee", "Sampler")
