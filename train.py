"""`python train.py ARGS` is `gnnfair train ARGS`."""

import sys

from gnnfair.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
