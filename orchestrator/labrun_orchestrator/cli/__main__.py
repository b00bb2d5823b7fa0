from labrun_orchestrator.cli import main

main()
