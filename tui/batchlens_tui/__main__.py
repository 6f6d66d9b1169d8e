from batchlens_tui.cli import main

main()
