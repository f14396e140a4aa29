"""The release of emcee whose interface this is. Libraries choose their code paths by it."""

__version__ = "3.1.6"
