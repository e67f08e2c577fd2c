import sys

from chatwin.cli import main

sys.exit(main())
