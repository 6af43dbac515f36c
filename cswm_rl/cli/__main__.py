import sys

from cswm_rl.cli import main

sys.exit(main())
