"""IMRPhenomD, written from Husa et al. (arXiv:1508.07250) and Khan et al. (arXiv:1508.07253)."""
