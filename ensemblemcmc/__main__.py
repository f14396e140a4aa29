"""`python -m ensemblemcmc`"""

import sys

from ensemblemcmc.cli import main

if __name__ == "__main__":
    sys.exit(main())
