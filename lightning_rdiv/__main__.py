import sys

from lightning_rdiv.cli import main

if __name__ == "__main__":
    sys.exit(main())
