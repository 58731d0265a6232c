from gnnfair.cli import main

main()
