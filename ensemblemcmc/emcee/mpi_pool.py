"""An old home of schwimmbad's MPI pool."""

from ensemblemcmc.emcee.moved import moved_class

MPIPool = moved_class("schwimmbad", "MPIPool")
