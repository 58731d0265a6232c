from gnnfair.cli import run_process

run_process()
