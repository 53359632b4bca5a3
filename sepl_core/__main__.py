import sys

from sepl_core.cli import main

sys.exit(main())
