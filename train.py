"""`python train.py ARGS` is `gnnfair train ARGS`."""

from gnnfair.cli import run_process

if __name__ == "__main__":
    run_process("train")
